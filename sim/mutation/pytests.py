"""Run the user's pytest tests in a mutant's own process, one cell for each."""

import logging
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import pytest

from slotsim.backend.protocol import Engine
from slotsim.errors import SlotsimError
from slotsim.sim.limits import START_LIMIT_S
from slotsim.sim.mutation import mirror
from slotsim.sim.mutation.reporter import Reporter
from slotsim.sim.mutation.suite import COLLECTION, Suite
from slotsim.sim.results import Result, leading
from slotsim.sim.workers.kept import adopt

_FIRST_TIME_LIMIT_S = 3600.0


def run_pytest(suite: Suite, engine: Engine, reporter: Reporter, *, strict: bool) -> None:
    recorder = _Recorder(suite, reporter)
    reporter.begin(COLLECTION, START_LIMIT_S)
    # Under the host's own temporary folder, which goes when the host does.
    scratch = Path(tempfile.mkdtemp())
    _aim_tests_here(suite, engine, scratch)
    arguments = [
        *mirror.mirrored(suite.pytest_arguments, suite.patch_tests, scratch),
        *("-o", f"cache_dir={scratch / 'cache'}", f"--basetemp={scratch / 'tests'}"),
        *("-W", "ignore::pytest.PytestAssertRewriteWarning", "--tb=line", "--color=no"),
        *(["--exitfirst"] if suite.first_kill else []),
    ]
    with (scratch / "output").open("w+", errors="replace") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
        status = pytest.main(arguments, plugins=[recorder])
        output.seek(0)
        errors = [line for line in output.read().split("\n") if re.match("E |ERROR|.*error:", line)]
    if recorder.failed or (status == pytest.ExitCode.OK and recorder.passed):
        return
    all_skipped = status in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    cause = "no test ran" if all_skipped else errors[-1] if errors else f"exit {int(status)}"
    if strict:
        raise SlotsimError(f"--tests {' '.join(suite.pytest_arguments)}: pytest says: {cause}")
    if not all_skipped:
        reporter.begin(COLLECTION, START_LIMIT_S)
        reporter.end(kind="failed", message=cause)


def _aim_tests_here(suite: Suite, engine: Engine, scratch: Path) -> None:
    """Make `slotsim.check` and scenario files use this process's engine, and so the mutant."""
    target = suite.target
    adopt(target, engine)
    for name in ("BACKEND", "ENGINE", "DEVICE", "FAULT"):
        value = getattr(target, name.lower())
        os.environ[f"SLOTSIM_{name}"] = "" if value in (None, "reference") else value
    # A mutant's failing examples must not be replayed to the user, or to the next mutant.
    os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = str(scratch / "hypothesis")
    logging.disable(logging.NOTSET)


class _Recorder:
    def __init__(self, suite: Suite, reporter: Reporter) -> None:
        self._suite, self._reporter = suite, reporter
        self._outcome: dict[str, Any] = {}
        self.failed = False
        self.passed = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        options = vars(config.option)
        if "numprocesses" in options:  # The workers of xdist would not have the mutant.
            options.update(numprocesses=0, dist="no", tx=[])
        if options.get("hypothesis_seed", "") is None:  # Every version gets the same examples.
            options["hypothesis_seed"] = str(self._suite.plan.seed)

    def pytest_collection(self) -> None:
        self._reporter.allow(self._suite.limit_s(COLLECTION, START_LIMIT_S))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed and not self._outcome:
            self._fail(f"{report.nodeid}: {_cause(report.longreprtext)}")

    def pytest_collection_finish(self) -> None:
        self._end()

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        test = nodeid.rpartition(f"{mirror.FOLDER}/")[2]
        self._reporter.begin(test, self._suite.limit_s(test, _FIRST_TIME_LIMIT_S))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.passed |= report.when == "call" and report.passed
        if report.failed and not self._outcome:
            self._fail(_cause(report.longreprtext))

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        error = call.excinfo.value if call.excinfo else None
        result = getattr(error, "result", None)
        if isinstance(result, Result) and result.findings:
            finding = leading(result.findings)[0]
            self._outcome = {"kind": finding.kind, "message": finding.message, "finding": finding}
        elif error is not None and call.when != "collect":
            self._fail(f"{type(error).__name__}: {error}".split("\n")[0])

    def pytest_runtest_logfinish(self) -> None:
        self._end()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._reporter.allow(START_LIMIT_S)  # A plugin's closing work is not the last test's.

    def _fail(self, message: str) -> None:
        self._outcome = {"kind": "failed", "message": message[:300]}

    def _end(self) -> None:
        self.failed |= bool(self._outcome)
        self._reporter.end(**self._outcome)
        self._outcome = {}


def _cause(text: str) -> str:
    lines = text.strip().split("\n")
    return next((line[1:].strip() for line in reversed(lines) if line.startswith("E ")), lines[-1])

"""The jobs that put one version of the code in force, in a process of its own, and test it."""

import contextlib
import functools
import importlib
import importlib.metadata
import inspect
import os
import sys
from collections.abc import Callable, Sequence

from msgspec import Struct

from slotsim.backend import registry
from slotsim.backend.edits import live_functions
from slotsim.backend.protocol import Engine, Info
from slotsim.errors import SlotsimError, internal_error
from slotsim.scenarios.reader import Source, located
from slotsim.sim.blame import examine
from slotsim.sim.limits import START_LIMIT_S, time_limit_s
from slotsim.sim.mutation import hunt, swap
from slotsim.sim.mutation.records import Swap
from slotsim.sim.mutation.reporter import Reporter, Tested, reported
from slotsim.sim.mutation.suite import FUZZ, Suite
from slotsim.sim.novelty.likeness import has_failure
from slotsim.sim.novelty.witnesses import with_names
from slotsim.sim.results import Result, leading
from slotsim.sim.workers.protocol import Job

_LIBRARIES = ("torch", "numpy", "pytest", "_pytest", "hypothesis", "slotsim")


class Version(Struct, frozen=True, kw_only=True):
    swaps: tuple[Swap, ...] = ()
    is_control: bool = False
    likely: frozenset[str] | None = None
    """The tests that are known to reach it. The others run only if these pass."""
    imported: tuple[str, ...] = ()
    """Modules that the host takes from text. Such a change has run once its module is imported."""
    late_imports: tuple[str, ...] = ()
    """What the control had to import as it ran, which every other process is better born with."""


class Facts(Struct, kw_only=True):
    """What a process that lived to the end has to tell."""

    needs_import: bool = False
    info: Info | None = None
    fuzz_runs: int = 0
    late_imports: tuple[str, ...] = ()
    imported: bool = False
    results: dict[str, Result] = {}
    """The runs that had a finding, by scenario."""


def job_to_test(suite: Suite, version: Version) -> Job[Tested]:
    return _job(suite, version, functools.partial(_run_tests, suite, version))


def job_to_hunt(suite: Suite, version: Version, seconds: float) -> Job[Tested]:
    sources = [each for each in suite.sources if each.name in (version.likely or ())]
    work = functools.partial(hunt.missing_test, suite, version.swaps, sources, seconds)
    return _job(suite, version, work)


def _job(suite: Suite, version: Version, work: Callable[[Engine, Reporter], object]) -> Job[Tested]:
    modules = tuple(dict.fromkeys(each.module for each in version.swaps))
    warm_up = functools.partial(_warm_up, suite.folder, modules, version.late_imports)
    return Job(functools.partial(_report_on, work), START_LIMIT_S, warm_up)


def _report_on(work: Callable[[Engine, Reporter], object], engine: Engine) -> Tested:
    return reported(functools.partial(work, engine))


def _warm_up(folder: str, mutated: Sequence[str], late_imports: Sequence[str]) -> None:
    with contextlib.suppress(OSError):  # A cluster's node may not have the folder.
        os.chdir(folder)
    for module in mutated:
        try:
            live_functions(module)
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}"
            raise SlotsimError(f"cannot import {module} to mutate it: {cause}") from None
    for module in late_imports:
        if module not in sys.modules:
            with contextlib.suppress(Exception):
                importlib.import_module(module)
    inspect.getmodule(_warm_up.__code__)  # The first look-up of any source resolves every module.


def _run_tests(suite: Suite, version: Version, engine: Engine, reporter: Reporter) -> Facts:
    facts, loaded = Facts(), set(sys.modules)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(swap.in_force(version.swaps))
        except swap.NeedsImport:
            return Facts(needs_import=True)
        likely = version.likely
        for source in sorted(suite.sources, key=lambda each: each.name not in (likely or ())):
            fills_matrix = not suite.first_kill and (likely is None or source.name in likely)
            if fills_matrix or not reporter.failed:
                result = _run_scenario(source, suite, engine, reporter, strict=version.is_control)
                if result is not None:
                    facts.info = facts.info or result.info
                    facts.results |= {source.name: result} if result.findings else {}
        if suite.pytest_arguments and not (suite.first_kill and reporter.failed):
            from slotsim.sim.mutation.pytests import run_pytest

            run_pytest(suite, engine, reporter, strict=version.is_control)
        if suite.fuzzes and not reporter.failed and (likely is None or FUZZ in likely):
            campaign = hunt.fuzz_as_test(suite, engine, reporter, strict=version.is_control)
            if campaign is not None:
                facts.info, facts.fuzz_runs = facts.info or campaign.info, campaign.runs
    facts.imported = any(name.removesuffix(".__init__") in sys.modules for name in version.imported)
    if version.is_control:
        facts.late_imports = _safe_to_import([name for name in sys.modules if name not in loaded])
    return facts


def _run_scenario(
    source: Source, suite: Suite, engine: Engine, reporter: Reporter, *, strict: bool
) -> Result | None:
    limit_s = suite.limit_s(source.name, time_limit_s(source.scenario))
    reporter.begin(source.name, limit_s, whole=source.name in suite.control_seconds)
    try:
        with located(source.name, source.text):
            result = examine(engine, source.scenario)
    except (Exception, SystemExit) as error:
        failure = internal_error(error)
        if strict:
            raise failure from None
        # The control ran, so the change broke something that the census or the driver leans on.
        reporter.end(kind="error", message=str(error) if failure is error else repr(error))
        return None
    if strict:
        oracle = suite.oracle
        named = with_names(result, source.scenario, oracle.faults, engine)
        new = [each for each in leading(named.findings) if not oracle.excuses(each)]
    else:
        # What the control did not show is the change's doing, even if it is listed as known.
        control = suite.control_results.get(source.name)
        findings = leading(result.findings)
        new = [each for each in findings if not (control and has_failure(control, result, each))]
    if new:
        finding = new[0]
        reporter.end(kind=finding.kind, message=finding.message, finding=finding)
    else:
        reporter.end()
    return result


def _safe_to_import(modules: Sequence[str]) -> tuple[str, ...]:
    """Only what we know, and pytest's plugins. A user's own code may need their conftest first."""
    plugins = importlib.metadata.entry_points(group="pytest11")
    engines = (record.package for record in registry.records() if record.releases)
    known = {*_LIBRARIES, *engines, *(plugin.module.partition(".")[0] for plugin in plugins)}
    return tuple(name for name in modules if name.partition(".")[0] in known)

"""Collect scenario files as tests, and let `--slotsim-*` choose the engine under test.

pytest loads this at every start, so it imports the rest of slotsim only once it has work.
"""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from slotsim import rootdir
from slotsim.errors import SlotsimError

if TYPE_CHECKING:
    from slotsim.scenarios.reader import Source

_OPTIONS = {
    "backend": "a backend's name, or module:factory",
    "engine": "which version of the engine: a release or a checkout",
    "device": "cpu or cuda",
    "fault": "a fault to plant in the built-in engine",
    "base": "fail only on what this git ref, folder or release does not have",
}
_RULES = {"base", "allow_known"}
_FLAG = re.compile(rf"--(?=(?:{'|'.join(_OPTIONS)})\b)")
_SIDES = pytest.StashKey[str]()
_EVENTS = re.compile(r"^[^\w\n#]*events['\" \t]*[=\]]", re.MULTILINE | re.IGNORECASE)
_DO = re.compile(r"\bdo['\"]?\s*=", re.IGNORECASE)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("slotsim", "the engine for scenario files and slotsim.check")
    for name, words in _OPTIONS.items():
        group.addoption(f"--slotsim-{name}", help=words)
    words = "pass over the known faults of the published releases"
    group.addoption("--slotsim-allow-known", action="store_const", const="1", help=words)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    """A start that is to be given up must not fail on another project's options or conftest."""
    if _has_misread(early_config):
        args.clear()
        early_config.known_args_namespace.noconftest = True


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    """Start again, with an `=` in place of the space that pytest has misread."""
    if not _has_misread(config):
        return None
    typed, added = map(_with_equals, _arguments(config))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTEST_ADDOPTS", shlex.join(added))
        return pytest.main(typed, list(config.invocation_params.plugins or ()))


def _has_misread(config: pytest.Config) -> bool:
    """pytest picks its rootdir before it knows our options, and takes their paths for tests."""
    return any(_with_equals(each) != each for each in _arguments(config))


def _arguments(config: pytest.Config) -> tuple[list[str], list[str]]:
    typed = list(map(str, config.invocation_params.args))
    return typed, shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))


def _with_equals(arguments: Sequence[str]) -> list[str]:
    joined: list[str] = []
    for argument in arguments:
        is_value = bool(joined) and joined[-1] in [f"--slotsim-{name}" for name in _OPTIONS]
        if is_value and os.path.exists(argument):  # noqa: PTH110 (Path's own can raise)
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined


def pytest_configure(config: pytest.Config) -> None:
    rootdir.SESSIONS.append(rootdir.Session(config.rootpath, config.invocation_params.dir))
    config.add_cleanup(rootdir.SESSIONS.pop)  # type: ignore[arg-type]
    config.addinivalue_line("markers", "slotsim: a scenario file, run as a test")
    chosen = _chosen(config)
    if not chosen:
        return
    try:
        chosen |= _settled(config, chosen)
    except SlotsimError as error:
        raise pytest.UsageError(_FLAG.sub("--slotsim-", str(error))) from None
    # Variables reach `slotsim.check` in any test, and in any process that a test starts.
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    for name, value in chosen.items():
        patch.setenv(f"SLOTSIM_{name.upper()}", value)


def pytest_report_header(config: pytest.Config) -> list[str]:
    chosen = ", ".join(
        "allow known" if name == "allow_known" else f"{name} {value}"
        for name, value in _chosen(config).items()
    )
    return [f"slotsim: {line}" for line in (chosen, config.stash.get(_SIDES, "")) if line]


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() != ".toml" or file_path.name == "pyproject.toml":
        return None
    if parent.session.isinitpath(file_path) or _looks_like_a_scenario(file_path):
        return ScenarioFile.from_parent(parent, path=file_path)
    return None


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from slotsim.scenarios.reader import read_one

        try:
            source = read_one(os.path.relpath(self.path))
        except SlotsimError as error:
            raise self.CollectError(str(error)) from None
        yield ScenarioItem.from_parent(self, name=self.path.stem, source=source)


class ScenarioItem(pytest.Item):
    def __init__(self, *, source: "Source", **arguments: Any) -> None:
        super().__init__(**arguments)
        self.source = source
        self.add_marker("slotsim")

    def runtest(self) -> None:
        from slotsim import api
        from slotsim.backend.targets import as_test
        from slotsim.reports.console import visible
        from slotsim.reports.findings import headline
        from slotsim.reports.runs import warnings_of

        target = api.target_for(as_test(self.source.scenario.replay))
        ruled, about_lists = api.check_source(self.source, target)
        doubts = [
            f"passes only as {standing}: {headline(each)}{f' ({each.name})' * bool(each.name)}"
            for standing, findings in (
                ("known", ruled.known),
                ("inherited", ruled.result.inherited),
            )
            for each in findings
        ]
        if doubts := doubts + warnings_of(ruled.result) + about_lists:
            self.warn(pytest.PytestWarning(visible("; ".join(dict.fromkeys(doubts)))))

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        from slotsim.api import CheckFailed

        if isinstance(excinfo.value, CheckFailed):
            return str(excinfo.value)
        if isinstance(excinfo.value, SlotsimError):
            return f"slotsim could not run this scenario: {excinfo.value}"
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"scenario {self.name}"


def _chosen(config: pytest.Config) -> dict[str, Any]:
    values = {name: config.getoption(f"slotsim_{name}") for name in (*_OPTIONS, "allow_known")}
    return {name: value for name, value in values.items() if value}


def _settled(config: pytest.Config, chosen: dict[str, Any]) -> dict[str, str]:
    """Check the options before any test. Gives the paths whole, since a test may change folder."""
    from slotsim.backend import targets

    target = targets.choose(**{key: chosen[key] for key in chosen.keys() - _RULES})
    settled = {"engine": target.engine} if target.engine else {}
    if "base" in chosen and chosen.keys() & {"engine", "backend"}:
        from slotsim.reports.gate import sides_text
        from slotsim.sim.gate.base import find_sides

        comparison = find_sides(chosen["base"], target, follow=False).comparison
        config.stash[_SIDES] = sides_text(comparison)
        settled["base"] = comparison.base.name
    return settled


def _looks_like_a_scenario(path: Path) -> bool:
    """Other TOML files are none of our business, but a broken scenario must not go unnoticed."""
    from slotsim.files import encoding_of

    try:
        data = path.read_bytes()
    except OSError:
        return False
    text = data.decode(encoding_of(data), "replace")  # A wrong encoding must hide nothing.
    return bool(_DO.search(text) and (_EVENTS.search(text) or "submit" in text))

"""Run and check scenarios from Python.

>>> scenario = loads('events = [{ do = "submit", id = "a", prompt = "7*100", generate = 3 }]')
>>> len(check(scenario).outputs["a"])
3
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from slotsim.backend import targets
from slotsim.backend.protocol import Target
from slotsim.errors import SlotsimError
from slotsim.reports.console import plain_text
from slotsim.reports.findings import failure_report
from slotsim.scenarios.reader import Source, located, parse, read_one
from slotsim.scenarios.scenario import Replay, Scenario
from slotsim.scenarios.validate import scenario_from
from slotsim.scenarios.writer import checked_settings, dumps, with_settings
from slotsim.sim.project import read_project
from slotsim.sim.results import Finding, Result
from slotsim.sim.session import run_on

__all__ = ["CheckFailed", "Finding", "Result", "Scenario", "check", "dumps", "load", "loads", "run"]

ScenarioLike = Scenario | Mapping[str, Any] | str | os.PathLike[str]


class CheckFailed(AssertionError):
    """`check` found something. The message is the report."""

    def __init__(self, report: str, result: Result | None = None) -> None:
        super().__init__(report)
        self.result = result


def load(path: str | os.PathLike[str]) -> Scenario:
    """The scenario in a file, or the specimen of this name."""
    return read_one(os.fspath(path)).scenario


def loads(text: str) -> Scenario:
    """The scenario in this TOML text."""
    return parse(text, "scenario").scenario


def run(
    scenario: ScenarioLike,
    *,
    backend: str | None = None,
    engine: str | os.PathLike[str] | None = None,
    device: str | None = None,
    fault: str | None = None,
    check: str | None = None,
    settings: Mapping[str, Any] | None = None,
    plugins: Sequence[str] = (),
    trace: bool = False,
) -> Result:
    """Replay a scenario, a file or a specimen. The arguments are the command line's flags."""
    source = _source_of(scenario, settings)
    target = target_for(source.scenario.replay, backend, engine, device, fault, check, plugins)
    with located(source.name, source.text):
        return run_on(target, source.scenario, trace=trace)


def check(
    scenario: ScenarioLike,
    *,
    backend: str | None = None,
    engine: str | os.PathLike[str] | None = None,
    device: str | None = None,
    fault: str | None = None,
    check: str | None = None,
    settings: Mapping[str, Any] | None = None,
    plugins: Sequence[str] = (),
) -> Result:
    """Like `run`, but raise `CheckFailed` for a finding that `[tool.slotsim]` does not list."""
    __tracebackhide__ = True
    source = _source_of(scenario, settings)
    target = target_for(source.scenario.replay, backend, engine, device, fault, check, plugins)
    return check_source(source, target)


def check_source(source: Source, target: Target) -> Result:
    __tracebackhide__ = True
    with located(source.name, source.text):
        result = run_on(target, source.scenario)
    if result.findings and not read_project().excuses(result.findings):
        raise CheckFailed(plain_text(failure_report(source, target, result)), result)
    return result


def target_for(
    replay: Replay,
    backend: str | None = None,
    engine: str | os.PathLike[str] | None = None,
    device: str | None = None,
    fault: str | None = None,
    check: str | None = None,
    plugins: Sequence[str] = (),
) -> Target:
    """An argument wins, then the variable that pytest's `--slotsim-*` sets, then `[replay]`."""

    def variable(name: str) -> str | None:
        return os.environ.get(f"SLOTSIM_{name}") or None

    if backend is None and engine is None:
        backend = variable("BACKEND")
        if fault not in (None, "none") and backend not in targets.BUILT_IN:
            backend = "reference" if backend or variable("ENGINE") else None
    if engine is None and backend in (None, "sglang"):
        engine = variable("ENGINE")
    if engine is None and backend in (None, *targets.BUILT_IN):
        fault = fault or variable("FAULT")
    if backend != "reference":
        device = device or variable("DEVICE")
    return targets.choose(
        replay,
        backend=backend,
        engine=None if engine is None else os.fspath(engine),
        device=device,
        fault=fault,
        check=check,
        plugins=[plugins] if isinstance(plugins, str) else plugins,
        project_plugins=read_project().plugins,
    )


def _source_of(scenario: ScenarioLike, settings: Mapping[str, Any] | None) -> Source:
    if isinstance(scenario, str | os.PathLike):
        source = read_one(os.fspath(scenario))
    elif isinstance(scenario, Scenario | Mapping):
        # A struct's constructor checks nothing, so it goes through the reader as well.
        document = msgspec.to_builtins(scenario) if isinstance(scenario, Scenario) else scenario
        with located("scenario", ""):
            source = Source("scenario", scenario_from(document))
    else:
        raise SlotsimError(f"expected a scenario or a path, not {type(scenario).__name__}.")
    if not settings:
        return source
    with located("settings", ""):
        return Source(source.name, with_settings(source.scenario, checked_settings(settings)))

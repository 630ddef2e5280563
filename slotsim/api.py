"""Run and check scenarios from Python.

>>> scenario = loads('events = [{ do = "submit", id = "a", prompt = "7*100", generate = 3 }]')
>>> len(check(scenario).outputs["a"])
3
"""

import os
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from slotsim.backend import targets
from slotsim.backend.protocol import Target
from slotsim.backend.registry import witnesses
from slotsim.backend.settings import check_safe
from slotsim.backend.variables import Choice, with_variables
from slotsim.errors import SlotsimError
from slotsim.reports import gate
from slotsim.reports.console import plain_text
from slotsim.reports.findings import ENDED_AT_A_RISK, failure_report
from slotsim.scenarios.reader import Source, located, parse, read_one
from slotsim.scenarios.scenario import Replay, Scenario
from slotsim.scenarios.validate import scenario_from
from slotsim.scenarios.writer import checked_settings, dumps, with_settings
from slotsim.sim.blame.jobs import blamed
from slotsim.sim.dispatch import run_on
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.novelty.single import Ruled, Runs
from slotsim.sim.project import read_project
from slotsim.sim.results import Finding, Result, leading
from slotsim.sim.workers.kept import workers_for

__all__ = ["CheckFailed", "Finding", "Result", "Scenario", "check", "dumps", "load", "loads", "run"]

ScenarioLike = Scenario | Mapping[str, Any] | str | os.PathLike[str]

_TRUTHS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_runs: dict[Hashable, Runs] = {}
"""A property checks many scenarios, and the base is found and examined once for them all."""


class CheckFailed(AssertionError):
    """`check` found something. The message is the report."""

    def __init__(self, report: str, result: Result | None = None) -> None:
        super().__init__(report)
        self.result = result


def load(path: str | os.PathLike[str]) -> Scenario:
    """The scenario in a file, or the specimen or known fault of this name."""
    return _safe(read_one(os.fspath(path), witnesses))


def loads(text: str) -> Scenario:
    """The scenario in this TOML text."""
    return _safe(parse(text, "scenario"))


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
    faults = Oracle(target, read_project(engine=target.engine)).faults
    with located(source.name, source.text):
        result = run_on(target, source.scenario, trace=trace, faults=faults)
    return blamed(workers_for(target), source.scenario, result) if result.findings else result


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
    base: str | os.PathLike[str] | None = None,
    allow_known: bool | None = None,
) -> Result:
    """Like `run`, but raise `CheckFailed` for a finding that is neither known nor on the base."""
    __tracebackhide__ = True
    source = _source_of(scenario, settings)
    target = target_for(source.scenario.replay, backend, engine, device, fault, check, plugins)
    ruled, doubts = check_source(source, target, base, allow_known)
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=2)
    return replace(ruled.result, findings=ruled.known)


def check_source(
    source: Source,
    target: Target,
    base: str | os.PathLike[str] | None = None,
    allow_known: bool | None = None,
) -> tuple[Ruled, list[str]]:
    """The run of a scenario that has passed, and what has to be said about the known list."""
    __tracebackhide__ = True
    base = (os.environ.get("SLOTSIM_BASE") or None) if base is None else os.fspath(base)
    if allow_known is None and (word := os.environ.get("SLOTSIM_ALLOW_KNOWN")):
        allow_known = _TRUTHS.get(word.strip().lower())
        if allow_known is None:
            raise SlotsimError(f"SLOTSIM_ALLOW_KNOWN must be 1 or 0, not {word!r}.")
    project = read_project(engine=target.engine).allowing(allow_known)
    key = (target, base, repr(project), os.getcwd())  # noqa: PTH109
    is_first = key not in _runs
    runs = _runs[key] = _runs.get(key) or Runs(target, project, base, follow=False)
    with located(source.name, source.text):
        ruled = runs.run(source.scenario)
    if ruled.result.findings:
        report = failure_report(source, target, ruled.result, runs.oracle.comparison)
        raise CheckFailed(plain_text(report), ruled.result)
    doubts = [gate.hidden_warning(finding) for finding in leading(ruled.hidden)]
    doubts += [ENDED_AT_A_RISK] * bool(ruled.result.risks)
    if is_first:
        doubts += gate.listing_warnings(
            runs.lists.listing(workers_for(runs.target), ruled.result.info)
        )
    return ruled, doubts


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
    choice = with_variables(
        Choice(backend, None if engine is None else os.fspath(engine), device, fault)
    )
    return targets.choose(
        replay,
        **choice._asdict(),
        check=check,
        plugins=[plugins] if isinstance(plugins, str) else plugins,
        project_plugins=read_project(engine=choice.engine).plugins,
    )


def _safe(source: Source) -> Scenario:
    with located(source.name, source.text):
        check_safe(source.scenario.config)
    return source.scenario


def _source_of(scenario: ScenarioLike, settings: Mapping[str, Any] | None) -> Source:
    if isinstance(scenario, str | os.PathLike):
        source = read_one(os.fspath(scenario), witnesses)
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

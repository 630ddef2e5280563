"""`slotsim repro`: a scenario on the user's engine, or candidates among the known faults."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from slotsim.backend import loading, registry
from slotsim.backend.builtin.faults import FAULTS
from slotsim.backend.protocol import Target
from slotsim.scenarios.logs import Reading
from slotsim.scenarios.reader import read_specimen, specimen_names
from slotsim.sim.novelty.known import published_faults
from slotsim.sim.novelty.likeness import with_cause
from slotsim.sim.repro.evidence import doubt, weigh
from slotsim.sim.repro.hunt import hunt
from slotsim.sim.repro.records import Repro, Reproduction
from slotsim.sim.repro.scaling import settle, spaces_for
from slotsim.sim.repro.setting import Setting, setting_of
from slotsim.sim.repro.symptom import require_symptom
from slotsim.sim.repro.writer import require_same_engine
from slotsim.sim.search.campaign import Campaign
from slotsim.sim.search.consumers import Progress
from slotsim.sim.search.grouping import blame
from slotsim.sim.search.plan import DEFAULT_SECONDS, Plan
from slotsim.sim.search.store import save_discovery
from slotsim.sim.search.trials import try_each
from slotsim.sim.workers.inline import InlineWorkers
from slotsim.sim.workers.protocol import Workers
from slotsim.sim.workers.start import start_workers

RUNS_PER_FAULT = 128
"""With no budget given. Most faults cannot give a log's symptom, and would use up all the time."""


def reproduce(
    reading: Reading,
    target: Target,
    plan: Plan,
    *,
    settings: Mapping[str, Any],
    worker_count: int | None = None,
    ray: str | None = None,
    progress: Progress = lambda *_: None,
) -> Repro:
    """`settings` override the log's. On the built-in engine, `plan.runs` is for each fault."""
    require_symptom(reading)
    require_same_engine(reading, target)
    boot, planted = reading.boot, _targets(target)
    built_in = target.backend in registry.BUILT_IN
    share = _share(plan, len(planted), built_in=built_in)
    specimens = [read_specimen(name).scenario for name in specimen_names()]
    judge = weigh if built_in else doubt
    setting = None
    campaigns: dict[str | None, Campaign] = {}
    reproductions = []
    for one in planted:
        # A known incident's traffic is the likeliest to meet its fault, under any configuration.
        first = tuple(each for each in specimens if one.fault in (None, each.replay.fault))
        with _workers(one, worker_count, ray) as workers:
            if setting is None:
                setting = _settled(reading, workers, settings)
            campaigns[one.fault], shown = hunt(workers, boot, setting, share, progress, first=first)
            for each in () if built_in or campaigns[one.fault].interrupted else shown:
                _name(each, workers)
                blame(each, workers)
        found = [replace(each, clues=judge(boot, each)) for each in shown]
        reproductions += sorted(found, key=_rank)[:1] if built_in else found
        if campaigns[one.fault].interrupted:
            break
    for reproduction in reproductions:
        _save(reproduction, plan)
    return Repro(
        reading=reading,
        target=target,
        setting=setting or Setting(),
        campaigns=campaigns,
        reproductions=tuple(sorted(reproductions, key=_rank) if built_in else reproductions),
    )


def _name(found: Reproduction, workers: Workers) -> None:
    """The search asks only for the symptom, and has not looked whether it is a known fault."""
    if found.finding.station is None:  # The run hung or died.
        return
    (trial,) = try_each(workers, [found.scenario], published_faults(workers.target))
    if trial.result and (named := with_cause(found.finding, trial.result.findings)):
        found.finding, found.result = named, trial.result


def _settled(reading: Reading, workers: Workers, forced: Mapping[str, Any]) -> Setting:
    setting = setting_of(reading, workers, forced)
    settle(setting, workers, lambda: spaces_for(reading.boot, setting)[0])
    return setting


def _targets(target: Target) -> list[Target]:
    if target.backend not in registry.BUILT_IN or target.fault:
        return [target]
    # A fault in the torch pool alone makes the host wait, which no log shows.
    names = [name for name, fault in FAULTS.items() if not isinstance(fault.part, str)]
    return [replace(target, fault=name) for name in names]


def _share(plan: Plan, parts: int, *, built_in: bool) -> Plan:
    if plan.runs is None and plan.time_s is None:
        plan = replace(plan, time_s=DEFAULT_SECONDS, runs=RUNS_PER_FAULT if built_in else None)
    time_s = None if plan.time_s is None else plan.time_s / parts
    # What else a planted fault does is of no interest, so only the candidates are saved.
    return replace(plan, time_s=time_s, out=None if built_in else plan.out)


@contextlib.contextmanager
def _workers(target: Target, count: int | None, ray: str | None) -> Iterator[Workers]:
    if target.backend in registry.BUILT_IN and count in (None, 1) and ray is None:
        yield InlineWorkers(target, loading.load(target))  # A host for each fault is slow to start.
    else:
        with start_workers(target, count, ray=ray) as workers:
            yield workers


def _rank(reproduction: Reproduction) -> tuple[int, int, int]:
    """By the evidence. Where that ties, the fault that takes least to meet is the likelier."""
    return (
        -sum(clue.weight for clue in reproduction.clues),
        len(reproduction.scenario.events),
        reproduction.result.steps,
    )


def _save(reproduction: Reproduction, plan: Plan) -> None:
    for discovery in (reproduction, reproduction.at_log_sizes):
        if discovery and plan.out:
            save_discovery(discovery, reproduction.target, plan.out)

"""The section of a page that shows one run: its findings, its timeline and its scenario."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec import Struct

from slotsim.backend.builtin.faults import FAULTS
from slotsim.backend.protocol import Target
from slotsim.reports.campaigns import command_for, findings_of, saved_scenario, symptoms_of
from slotsim.reports.console import count, visible
from slotsim.reports.findings import describe_engine, replay_command
from slotsim.reports.gate import title_of
from slotsim.reports.runs import excused_of
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.writer import dumps
from slotsim.sim.ran import Ran
from slotsim.sim.repro.records import Repro, Reproduction
from slotsim.sim.repro.scaling import sizes_of
from slotsim.sim.results import Finding, Result
from slotsim.sim.search.campaign import Discovery
from slotsim.sim.timeline.records import Recorded, Timeline, on_server
from slotsim.sim.timeline.tables import runs

Shown = TypeVar("Shown", bound=Discovery)


class Section(Struct, kw_only=True):
    name: str
    summary: str
    scenario: Scenario
    target: Target
    result: Result
    findings: Sequence[Finding]
    command: str | None
    notes: Sequence[tuple[str, str]] = ()
    """Pairs of a label and some words."""
    known: bool = False
    recorded: Recorded[Any]

    @property
    def timeline(self) -> str:
        """Compressed JSON in base64, an alphabet in which no user's text can end a tag."""
        timeline = self.recorded.timeline
        return "" if timeline is None else _encoded(timeline, [*self.findings, *self.result.risks])

    @property
    def tested(self) -> str:
        return describe_engine(self.result.info, self.target)

    @property
    def toml(self) -> str:
        return dumps(self.scenario)


def run_section(recorded: Recorded[Ran]) -> Section:
    ran = recorded.run
    source, result = ran.source, ran.result
    return Section(
        recorded=recorded,
        name=source.name,
        summary=source.scenario.title,
        scenario=source.scenario,
        target=ran.target,
        result=result,
        findings=result.findings,
        command=replay_command(source.name, ran.target, source.scenario.replay, ran.assignments),
        notes=[
            *excused_of(ran),
            *[("warning", "this differs from the scenario's [expect]")] * ran.differs,
        ],
    )


def discovery_section(recorded: Recorded[Shown], target: Target) -> Section:
    discovery = recorded.run
    events = count(len(discovery.scenario.events), "event")
    return Section(
        recorded=recorded,
        name=title_of(discovery.finding),
        summary=(
            f"{count(discovery.hits, 'run')}, first after {discovery.found_after_s:.1f} s; "
            f"{events}, {'shrunk' if discovery.shrunk else 'not fully shrunk'}"
        ),
        scenario=saved_scenario(discovery, target),
        target=target,
        result=discovery.result,
        findings=findings_of(discovery),
        command=command_for(discovery, target) if discovery.path else None,
        notes=[
            *[("the same cause also shows as", each) for each in symptoms_of(discovery)],
            *[("not saved", discovery.why_unsaved)] * bool(discovery.why_unsaved),
        ],
        known=discovery.standing == "known",
    )


def reproduction_section(recorded: Recorded[Reproduction], repro: Repro) -> Section:
    found = recorded.run
    section = discovery_section(recorded, found.target)
    if fault := found.target.fault:
        section.name, section.summary = fault, FAULTS[fault].summary
    notes = [("for" if clue.weight > 0 else "against", clue.words) for clue in found.clues]
    if sizes_of(repro.setting):
        large = found.at_log_sizes
        outcome = f"confirmed by {command_for(large, found.target)}" if large else "NOT confirmed"
        notes.append(("at the log's own sizes", outcome))
    section.notes = [*section.notes, *notes]
    return section


def _encoded(timeline: Timeline, findings: Sequence[Finding]) -> str:
    marks = [
        {
            "kind": one.kind,
            "step": one.step,
            "pool": one.pool and on_server(one.server, one.pool),
            "ids": _id_runs(one.ids),
            "race": msgspec.to_builtins(one.race),
        }
        for one in findings
    ]
    document = _all_visible(msgspec.to_builtins(timeline) | {"findings": marks})
    return base64.b64encode(zlib.compress(msgspec.json.encode(document))).decode()


def _id_runs(ids: Sequence[int]) -> list[list[int]]:
    """Pairs of a first id and a count, since a whole pool may be lost at once."""
    pairs: list[list[int]] = runs(0, np.unique(np.array(ids, dtype=np.intp)))[:, 1:].tolist()
    return pairs


def _all_visible(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _all_visible(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_all_visible(each) for each in value]
    return visible(value) if isinstance(value, str) else value

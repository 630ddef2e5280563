"""The report of `slotsim run`."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from slotsim.backend import targets
from slotsim.backend.protocol import Target
from slotsim.reports.console import count, plain_text, table, text
from slotsim.reports.documents import engine_json, finding_json
from slotsim.reports.findings import (
    describe_engine,
    headline,
    replay_command,
    show_finding,
    show_outcome,
)
from slotsim.reports.junit import Case
from slotsim.scenarios.reader import Source
from slotsim.sim.results import Finding, Result, TraceLine, joined_digest

WARNINGS_SHOWN = 10


class Ran(Struct, frozen=True):
    """A scenario, what it ran on, and what came of it."""

    source: Source
    target: Target
    result: Result
    assignments: tuple[str, ...] = ()
    allowed: tuple[Finding, ...] = ()
    """The syncs that `[tool.slotsim]` lists as known. They are not among the result's findings."""

    @property
    def differs(self) -> bool:
        """It ran where `[replay]` says that it failed, and did not show what `[expect]` says."""
        scenario = self.source.scenario
        there, here = targets.choose(scenario.replay), self.target
        same_place = (there.engine, there.fault, there.check, there.backend == "sglang") == (
            *(here.engine, here.fault, here.check, here.backend == "sglang"),
        )
        if scenario.expect is None or not same_place:
            return False
        shown = (*self.result.findings, *self.allowed)
        return not any(finding.matches(scenario.expect) for finding in shown)


def warnings_of(result: Result) -> list[str]:
    """What the scenario asked for and did not get, which a pass has therefore not tested."""
    warnings = [f"skipped {event}" for event in result.skipped]
    warnings += [f"request {name} was rejected: {why}" for name, why in result.rejected.items()]
    if len(warnings) > WARNINGS_SHOWN:
        warnings[WARNINGS_SHOWN:] = [f"and {len(warnings) - WARNINGS_SHOWN:,} more (see --json)"]
    return warnings


def show_run(ran: Ran) -> Group:
    result, source = ran.result, ran.source
    parts: list[RenderableType] = [_trace(result.trace), Text()] if result.trace else []
    parts += [show_finding(finding) for finding in result.findings]
    parts += [
        text(f"allowed: {headline(sync)} at {sync.site} in {sync.function}", "dim")
        for sync in ran.allowed
    ]
    warnings = warnings_of(result)
    if ran.differs:
        expected = " ".join(map(str, msgspec.to_builtins(source.scenario.expect).values()))
        warnings.append(f"this differs from the scenario's [expect] ({expected})")
    parts += [text(f"warning: {warning}", "yellow") for warning in warnings]
    parts.append(show_outcome(source.name, ran.target, result))
    if result.findings:
        command = replay_command(source.name, ran.target, source.scenario.replay, ran.assignments)
        parts.append(text(f"replay: {command}"))
    return Group(*parts)


def show_totals(runs: Sequence[Ran]) -> Text:
    failed = sum(bool(ran.result.findings) for ran in runs)
    words = f"{count(len(runs), 'scenario')}: {len(runs) - failed} pass, {failed} fail"
    return text(words, "bold red" if failed else "bold green")


def runs_json(runs: Sequence[Ran]) -> dict[str, Any]:
    each = [_run_json(ran) for ran in runs]
    if len(each) == 1:
        return each[0]
    shared = ("backend", "engine", "tree_core", "device")
    return {
        "verdict": "fail" if any(ran.result.findings for ran in runs) else "pass",
        "steps": sum(ran.result.steps for ran in runs),
        "seconds": round(sum(ran.result.seconds for ran in runs), 4),
        "digest": joined_digest(ran.result.digest for ran in runs),
        "findings": [finding for one in each for finding in one["findings"]],
        **{key: ", ".join(dict.fromkeys(one[key] for one in each)) for key in shared},
        "scenarios": each,
    }


def runs_cases(runs: Sequence[Ran]) -> list[Case]:
    return [
        Case(
            ran.source.name,
            ran.result.seconds,
            plain_text(show_run(ran)) if ran.result.findings else None,
            tested=describe_engine(ran.result.info, ran.target),
        )
        for ran in runs
    ]


def _run_json(ran: Ran) -> dict[str, Any]:
    result, name = ran.result, ran.source.name
    return {
        "verdict": result.verdict,
        "steps": result.steps,
        "seconds": round(result.seconds, 4),
        "digest": result.digest,
        "findings": [finding_json(finding) | {"scenario": name} for finding in result.findings],
        "allowed": [finding_json(sync) for sync in ran.allowed],
        "scenario": name,
        **engine_json(result.info, ran.target),
        "config": dict(result.info.config),
        "virtual_ms": result.virtual_ms,
        "outputs": result.outputs,
        "rejected": result.rejected,
        "skipped": result.skipped,
        "differs_from_expect": ran.differs,
        **({"trace": msgspec.to_builtins(result.trace)} if result.trace else {}),
    }


def _trace(lines: Sequence[TraceLine]) -> Table:
    pools = list(lines[0].pools)
    made = table(
        "step", "ms", "station", "requests", "detail", *pools, right=("step", "ms", *pools)
    )
    made.caption = "Each pool shows its ids as free/tree/live."
    for line in lines:
        cells = [
            line.step,
            f"{line.time_ms:.1f}",
            line.station,
            " ".join(line.requests),
            line.detail,
        ]
        cells += ["/".join(map(str, line.pools.get(pool, "-"))) for pool in pools]
        made.add_row(*map(text, cells))
    return made

"""The report of `slotsim run`."""

from collections.abc import Collection, Sequence
from typing import Any

import msgspec
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from slotsim.backend.probes import Statement
from slotsim.reports import gate
from slotsim.reports.console import count, incomplete, plain_text, table, text, verdict
from slotsim.reports.documents import engine_json, finding_json
from slotsim.reports.findings import (
    ENDED_AT_A_RISK,
    describe_engine,
    headline,
    replay_command,
    risk_text,
    show_findings,
    show_outcome,
)
from slotsim.reports.junit import Case
from slotsim.reports.regression import Regression
from slotsim.sim.gate.comparison import Comparison
from slotsim.sim.ran import NotRun, Ran, Replays
from slotsim.sim.results import Result, TraceLine, joined_digest, leading

WARNINGS_SHOWN = 10


def warnings_of(result: Result) -> list[str]:
    """What the scenario asked for and did not get, which a pass has therefore not tested."""
    warnings = [f"skipped {event}" for event in result.skipped]
    warnings += [ENDED_AT_A_RISK] * bool(result.risks)
    warnings += [f"request {name} was rejected: {why}" for name, why in result.rejected.items()]
    if len(warnings) > WARNINGS_SHOWN:
        warnings[WARNINGS_SHOWN:] = [f"and {len(warnings) - WARNINGS_SHOWN:,} more (see --json)"]
    return warnings


def show_run(ran: Ran, *, alone: bool = True) -> Group:
    """Of several runs, none is `alone`: the changed lines are counted over all of them."""
    result, source = ran.result, ran.source
    parts: list[RenderableType] = [_trace(result.trace), Text()] if result.trace else []
    parts += show_findings(result.findings)
    warnings = warnings_of(result)
    if ran.differs:
        expected = " ".join(map(str, msgspec.to_builtins(source.scenario.expect).values()))
        warnings.append(f"this differs from the scenario's [expect] ({expected})")
    notes = [text(f"{label}: {words}", "dim") for label, words in excused_of(ran)]
    notes += [text(f"warning: {warning}", "yellow") for warning in warnings]
    notes += [text(line, "yellow") for line in gate.listing_warnings(ran.listing)]
    if result.findings and all(each.name for each in result.findings) and not ran.comparison:
        notes.append(text("To pass over a known fault, add --allow-known.", "dim"))
    comparison = ran.comparison if alone else None
    doubts = gate.caveats(comparison, result.ran)
    outcome: list[RenderableType] = [
        show_outcome(source.name, ran.target, result, doubts),
        *_sides(comparison, result.ran),
    ]
    parts += [*outcome, *notes] if doubts and not result.findings else [*notes, *outcome]
    if result.findings:
        command = replay_command(source.name, ran.target, source.scenario.replay, ran.assignments)
        parts.append(text(f"replay: {command}"))
    return Group(*parts)


def excused_of(ran: Ran) -> list[tuple[str, str]]:
    """The findings that do not fail the run, each with a label."""
    lines = [
        ("inherited", f"{gate.title_of(each)}: {each.why}")
        for each in leading(ran.result.inherited)
    ]
    lines += [("accepted risk", risk_text(each)) for each in ran.result.risks]
    for each in leading(ran.allowed):
        if each.kind == "sync":
            lines.append(("allowed", f"{headline(each)} at {each.site} in {each.function}"))
        else:
            lines.append(("known", f"{gate.title_of(each)}. {each.about}".rstrip()))
    return lines


def compared(runs: Sequence[Ran]) -> tuple[Comparison | None, set[Statement]]:
    """The sides, and the statements that any of the runs reached."""
    comparison = runs[0].comparison if runs else None
    return comparison, {statement for ran in runs for statement in ran.result.ran}


def tally(runs: Sequence[Ran], not_run: Sequence[NotRun]) -> str:
    failed, total = sum(bool(ran.result.findings) for ran in runs), len(runs) + len(not_run)
    words = f"{count(total, 'scenario')}: {len(runs) - failed} pass, {failed} fail"
    return f"{words}, {len(not_run)} not run" if not_run else words


def show_totals(replays: Replays) -> Group:
    """What follows the runs, each of which was shown as it ended."""
    if len(replays.each) == 1:
        return Group()
    comparison, statements = compared(replays.runs)
    words = tally(replays.runs, replays.not_run)
    if replays.not_run:
        lines = [text(f"not run  {each.name}", "yellow") for each in replays.not_run]
        closing = Text.assemble(incomplete(), text(f"  {words}", "bold"))
        return Group(*lines, closing, *_sides(comparison, statements))
    if replays.exit_code:
        return Group(text(words, "bold red"), *_sides(comparison, statements))
    doubts = gate.caveats(comparison, statements)
    lines = [verdict(True, doubts)] * bool(doubts)
    return Group(*lines, text(words, "bold green"), *_sides(comparison, statements))


def _sides(comparison: Comparison | None, ran: Collection[Statement]) -> list[Text]:
    if comparison is None:
        return []
    facts = (gate.sides_text(comparison), gate.reach_text(comparison, ran))
    return [
        *(text(f"      {line}", "dim") for line in facts),
        *(text(f"      {line}", "yellow") for line in gate.comparison_warnings(comparison, ran)),
    ]


def runs_json(replays: Replays) -> dict[str, Any]:
    runs = replays.runs
    every = [run_json(one) if isinstance(one, Ran) else _not_run_json(one) for one in replays.each]
    if len(every) == 1:
        return every[0]
    each = [one for one in every if one["verdict"] != "error"]
    shared = ("backend", "engine", "tree_core", "device")
    return {
        "verdict": "fail" if replays.exit_code else "pass",
        "steps": sum(ran.result.steps for ran in runs),
        "seconds": round(sum(ran.result.seconds for ran in runs), 4),
        "digest": joined_digest(ran.result.digest for ran in runs),
        "findings": [finding for one in each for finding in one["findings"]],
        "inherited": [finding for one in each for finding in one["inherited"]],
        "risks": [risk for one in each for risk in one["risks"]],
        "fixed": [name for one in each for name in one["fixed"]],
        **gate.comparison_json(*compared(runs)),
        **{key: ", ".join(dict.fromkeys(one[key] for one in each)) for key in shared},
        "errors": [{"message": one.error, "scenario": one.name} for one in replays.not_run],
        "scenarios": every,
    }


def runs_cases(replays: Replays) -> list[Case]:
    return [
        run_case(one) if isinstance(one, Ran) else Case(one.name, error=one.error)
        for one in replays.each
    ]


def runs_regressions(replays: Replays) -> list[Regression]:
    return [Regression(ran.source.name, ran.source.scenario, ran.target) for ran in replays.runs]


def run_case(ran: Ran) -> Case:
    return Case(
        ran.source.name,
        ran.result.seconds,
        plain_text(show_run(ran)) if ran.result.findings else None,
        tested=describe_engine(ran.result.info, ran.target)
        + (f"; {gate.sides_text(ran.comparison)}" if ran.comparison else "")
        + "".join(f"; accepted risk: {risk_text(each)}" for each in ran.result.risks),
    )


def _not_run_json(one: NotRun) -> dict[str, Any]:
    return {"verdict": "error", "scenario": one.name, "error": one.error, "findings": []}


def run_json(ran: Ran) -> dict[str, Any]:
    result, name = ran.result, ran.source.name
    return {
        "verdict": result.verdict,
        "steps": result.steps,
        "seconds": round(result.seconds, 4),
        "digest": result.digest,
        "findings": [finding_json(finding) | {"scenario": name} for finding in result.findings],
        "allowed": [finding_json(sync) for sync in ran.allowed],
        "inherited": [finding_json(finding) | {"scenario": name} for finding in result.inherited],
        "risks": [finding_json(risk) | {"scenario": name} for risk in result.risks],
        "fixed": ran.listing.fixed,
        **gate.comparison_json(ran.comparison, result.ran),
        "scenario": name,
        **engine_json(result.info, ran.target),
        "model": ran.source.scenario.sim.model,
        "config": dict(result.info.config),
        "virtual_ms": result.virtual_ms,
        "outputs": result.outputs,
        "rejected": result.rejected,
        "skipped": result.skipped,
        "differs_from_expect": ran.differs,
        **({"trace": msgspec.to_builtins(result.trace)} if result.trace else {}),
    }


def _trace(lines: Sequence[TraceLine]) -> Table:
    pools = list(dict.fromkeys(pool for line in lines for pool in line.pools))
    made = table(
        "step", "ms", "station", "requests", "detail", *pools, right=("step", "ms", *pools)
    )
    made.caption = "Each pool shows its ids as free/tree/live."
    for line in lines:
        cells = [
            line.step,
            f"{line.time_ms:.1f}",
            f"{line.server}: {line.station}" if line.server else line.station,
            " ".join(line.requests),
            line.detail,
        ]
        cells += ["/".join(map(str, line.pools.get(pool, "-"))) for pool in pools]
        made.add_row(*map(text, cells))
    return made

"""The reports of `slotsim fuzz` and `slotsim shrink`."""

import textwrap
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace
from rich.console import Group, RenderableType
from rich.text import Text

from slotsim.backend import targets
from slotsim.backend.protocol import Info, Target
from slotsim.reports.console import count, plain_text, text, verdict
from slotsim.reports.documents import engine_json, finding_json
from slotsim.reports.findings import describe_engine, replay_command, show_finding
from slotsim.reports.junit import Case
from slotsim.scenarios.writer import event_text, toml_value
from slotsim.sim.results import Finding
from slotsim.sim.search.campaign import Campaign, Discovery

EVENTS_SHOWN = 12


def info_of(campaign: Campaign) -> Info:
    """What was tested, over all the campaign's runs."""
    info = campaign.info or Info(backend=campaign.target.backend, engine="not started")
    cores = " and ".join(campaign.tree_cores)
    return replace(info, tree_core=cores, config={}, unchecked=tuple(campaign.unchecked))


def cause_text(finding: Finding) -> str:
    kind, pool, station, function = finding.cause
    words = (kind, pool and f"({pool})", station and f"at {station}", function and f"in {function}")
    return " ".join(filter(None, words))


def findings_of(discovery: Discovery) -> list[Finding]:
    """Its finding, and what else broke in that step."""
    if discovery.finding.kind == "sync":
        return [discovery.finding]
    return [finding for finding in discovery.result.findings if finding.kind != "sync"]


def command_for(discovery: Discovery, target: Target) -> str:
    return replay_command(discovery.path or "FILE", target, targets.replay_table(target))


def show_discovery(discovery: Discovery, target: Target) -> Group:
    events = discovery.scenario.events
    lines = [f"    {textwrap.shorten(event_text(event), 160)}" for event in events[:EVENTS_SHOWN]]
    state = "shrunk" if discovery.shrunk else "not fully shrunk"
    return Group(
        *(show_finding(finding) for finding in findings_of(discovery)),
        text(f"  {count(len(events), 'event')}, {state}:"),
        *(text(line, "dim") for line in [*lines, *["    ..."] * (len(events) > EVENTS_SHOWN)]),
        text(f"  to list it in [tool.slotsim] known: {_known_entry(discovery.finding)}", "dim"),
        text(f"replay: {command_for(discovery, target)}"),
        Text(),
    )


def show_campaign(campaign: Campaign) -> Group:
    parts: list[RenderableType] = [show_discovery(each, campaign.target) for each in campaign.new]
    parts.append(show_coverage(campaign))
    if campaign.new:
        parts.append(Text())
    for discovery in campaign.new:
        seen = f"{count(discovery.hits, 'run')}, first after {discovery.found_after_s:.1f} s"
        parts.append(text(f"{cause_text(discovery.finding)}: {seen}", "red"))
        parts.append(text(f"replay: {command_for(discovery, campaign.target)}"))
    return Group(*parts)


def show_coverage(campaign: Campaign) -> Group:
    """What was searched and what was not, so that a pass says how much it means."""
    info, missed = info_of(campaign), campaign.never_reached
    totals = (
        f"  {count(campaign.runs, 'run')}, {count(campaign.steps, 'step')} in "
        f"{campaign.seconds:.1f} s, seed {campaign.seed}, digest {campaign.digest}"
    )
    whole = campaign.exit_code in (0, 1)
    mark = verdict(not campaign.new) if whole else text("INCOMPLETE", "bold yellow")
    facts = [
        describe_engine(info, campaign.target),
        f"reached {len(campaign.situations) - len(missed)} of {len(campaign.situations)} "
        f"situations; {count(campaign.repeated_runs, 'run')} repeated with the same digest",
    ]
    if campaign.resumed_runs:
        facts.append(f"resumed after {count(campaign.resumed_runs, 'run')}")
    if campaign.refused_runs:
        refused = count(campaign.refused_runs, "configuration")
        facts.append(f"the engine refused {refused}, the last because {campaign.last_refusal}")
    warnings = [f"not checked: {blind}" for blind in info.unchecked]
    if missed and not campaign.new:
        warnings += textwrap.wrap(f"never reached: {', '.join(missed)}", 72, break_on_hyphens=False)
    warnings += [
        f"known: {cause_text(each.finding)}, {count(each.hits, 'run')}"
        for each in campaign.discoveries
        if each.standing == "known"
    ]
    warnings += [
        f"error: {each.message} ({each.path or 'not saved'})" for each in campaign.troubles
    ]
    warnings += ["interrupted: everything found so far is saved"] * campaign.interrupted
    return Group(
        Text.assemble(mark, text(totals)),
        *(text(f"      {line}", "dim") for line in facts),
        *(text(f"      {line}", "yellow") for line in warnings),
    )


def discoveries_json(discoveries: Sequence[Discovery], target: Target) -> list[dict[str, Any]]:
    return [
        finding_json(finding)
        | {
            "scenario": discovery.path,
            "events": len(discovery.scenario.events),
            "found_after": round(discovery.found_after_s, 3),
            "run": discovery.run,
            "hits": discovery.hits,
            "shrunk": discovery.shrunk,
            "replay": command_for(discovery, target) if discovery.path else None,
        }
        for discovery in discoveries
        for finding in findings_of(discovery)
    ]


def campaign_json(campaign: Campaign) -> dict[str, Any]:
    known = [each for each in campaign.discoveries if each.standing == "known"]
    return {
        "verdict": "fail" if campaign.new or campaign.troubles else "pass",
        "steps": campaign.steps,
        "seconds": round(campaign.seconds, 3),
        "digest": campaign.digest,
        "findings": discoveries_json(campaign.new, campaign.target),
        "runs": campaign.runs,
        "reached": dict(sorted(campaign.reached.items())),
        "never_reached": campaign.never_reached,
        "known": discoveries_json(known, campaign.target),
        "seed": campaign.seed,
        **engine_json(info_of(campaign), campaign.target),
        "refused_runs": campaign.refused_runs,
        "repeated_runs": campaign.repeated_runs,
        "resumed_runs": campaign.resumed_runs,
        "errors": [{"message": each.message, "scenario": each.path} for each in campaign.troubles],
        "interrupted": campaign.interrupted,
    }


def campaign_cases(campaign: Campaign) -> list[Case]:
    tested = describe_engine(info_of(campaign), campaign.target)
    cases = [
        Case(
            cause_text(discovery.finding),
            discovery.found_after_s,
            plain_text(show_discovery(discovery, campaign.target)),
            tested=tested,
        )
        for discovery in campaign.new
    ]
    cases += [Case("slotsim itself", failure=trouble.message) for trouble in campaign.troubles]
    skipped = "interrupted" if campaign.interrupted else None
    return cases or [Case(f"seed {campaign.seed}", campaign.seconds, None, skipped, tested)]


def _known_entry(finding: Finding) -> str:
    keys = {"kind": finding.kind, "pool": finding.pool or "none"}
    keys |= {"station": finding.station or "", "function": finding.function or ""}
    return f"{{ {', '.join(f'{k} = {toml_value(v)}' for k, v in keys.items() if v)} }}"

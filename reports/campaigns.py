"""The report of `slotsim fuzz`, and what other searches' reports share with it."""

import textwrap
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace
from rich.console import Group, RenderableType
from rich.text import Text

from slotsim.backend import targets
from slotsim.backend.protocol import Info, Target
from slotsim.reports import gate
from slotsim.reports.console import count, incomplete, plain_text, text, verdict
from slotsim.reports.documents import engine_json, finding_json
from slotsim.reports.findings import (
    TO_FAIL_ON_RISKS,
    UNSAVED,
    describe_engine,
    renames_of,
    replay_command,
    show_findings,
    show_whole,
)
from slotsim.reports.junit import Case
from slotsim.reports.reach import reach_json, reach_line
from slotsim.reports.regression import Regression
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.writer import dumps, event_text, toml_value
from slotsim.sim.results import Finding
from slotsim.sim.search.campaign import Campaign, Discovery, Trouble
from slotsim.sim.search.store import as_saved

EVENTS_SHOWN = 12


def info_of(campaign: Campaign) -> Info:
    """What was tested, over all the campaign's runs."""
    info = campaign.info or Info(backend=campaign.target.backend, engine="not started")
    cores = " and ".join(campaign.tree_cores)
    return replace(info, tree_core=cores, config={}, unchecked=tuple(campaign.unchecked))


def findings_of(discovery: Discovery) -> list[Finding]:
    """Its finding, and what else broke in that step."""
    if discovery.finding.kind == "sync":
        return [replace(discovery.finding, why=discovery.why)]
    first, *others = (each for each in discovery.result.findings if each.kind != "sync")
    return [replace(first, why=discovery.why), *others]


def symptoms_of(discovery: Discovery) -> list[str]:
    return [
        f"{gate.title_of(each.finding)} ({each.path or 'not saved'})" for each in discovery.symptoms
    ]


def saved_scenario(discovery: Discovery, target: Target) -> Scenario:
    return as_saved(discovery.scenario, target, discovery.result, discovery.finding)


def command_for(discovery: Discovery, target: Target) -> str:
    return replay_command(discovery.path or UNSAVED, target, targets.replay_table(target))


def show_unsaved(discovery: Discovery, target: Target) -> list[RenderableType]:
    """The whole scenario, if its file could not be written."""
    if not discovery.why_unsaved:
        return []
    why = text(f"not saved: {discovery.why_unsaved}", "yellow")
    return [why, show_whole(saved_scenario(discovery, target), target)]


def show_discovery(discovery: Discovery, target: Target) -> Group:
    events = discovery.scenario.events
    lines = [f"    {textwrap.shorten(event_text(event), 160)}" for event in events[:EVENTS_SHOWN]]
    add = command_for(discovery, target).replace("slotsim run", "slotsim known add", 1)
    hints = (
        f"to list it as known, by witness: {add}",
        f"or by its keys alone, in [tool.slotsim] known: {_known_entry(discovery.finding)}",
    )
    is_listable = not (discovery.finding.name or discovery.why or discovery.finding.station is None)
    state = "shrunk" if discovery.shrunk else "not fully shrunk"
    return Group(
        *show_findings(findings_of(discovery)),
        *(text(f"  the same cause also shows as {each}") for each in symptoms_of(discovery)),
        text(f"  {count(len(events), 'event')}, {state}:"),
        *(text(line, "dim") for line in [*lines, *["    ..."] * (len(events) > EVENTS_SHOWN)]),
        *(text(f"  {hint}", "dim") for hint in hints if is_listable),
        *(show_unsaved(discovery, target) or [text(f"replay: {command_for(discovery, target)}")]),
        Text(),
    )


def show_campaign(campaign: Campaign) -> Group:
    parts: list[RenderableType] = [show_discovery(each, campaign.target) for each in campaign.new]
    parts.append(show_coverage(campaign))
    if campaign.new:
        parts.append(Text())
    for discovery in campaign.new:
        seen = f"{count(discovery.hits, 'run')}, first after {discovery.found_after_s:.1f} s"
        parts.append(text(f"{title_among(discovery, campaign)}: {seen}", "red"))
        if not discovery.why_unsaved:
            parts.append(text(f"replay: {command_for(discovery, campaign.target)}"))
    if met_only_listed(campaign):
        parts += [Text(), text(gate.ONLY_LISTED, "yellow")]
    if campaign.ended_at_a_finding and campaign.comparison and campaign.comparison.is_broad:
        parts += [Text(), text(gate.MAY_HAVE_MORE, "yellow")]
    return Group(*parts)


def title_among(discovery: Discovery, campaign: Campaign) -> str:
    """Two bugs that show alike are told apart by their first suspects."""
    title, suspects = gate.title_of(discovery.finding), discovery.finding.suspects
    is_shared = [gate.title_of(each.finding) for each in campaign.new].count(title) > 1
    return f"{title}, suspect {suspects[0].function}" if is_shared and suspects else title


def met_only_listed(campaign: Campaign) -> bool:
    named = [discovery.finding.name for discovery in campaign.new]
    return bool(named) and all(named) and campaign.comparison is None


def verdict_text(campaign: Campaign) -> str:
    """The verdict, with whatever has to stand beside it."""
    return plain_text(_verdict(campaign))


def why_empty(campaign: Campaign) -> str:
    for model, refusal in campaign.lost_models.items():
        return f"the base starts with a {model} model, and the change never did: {refusal}"
    old = "an old fault or an accepted risk" if campaign.risky_runs else "an old fault"
    reasons = {
        f"ended at {old} before any request was served": campaign.blocked_runs,
        "had a configuration that the engine refused": campaign.refused_runs,
        "had every request rejected": campaign.rejected_runs,
    }
    told = " and ".join(f"{runs:,} {reason}" for reason, runs in reasons.items() if runs)
    return f"an empty pass is no pass: of {count(campaign.runs, 'run')}, {told}"


def errors_of(campaign: Campaign) -> list[Trouble]:
    others = [why_empty(campaign)] * campaign.is_empty + [campaign.why_unsaved]
    return [*campaign.troubles, *map(Trouble, filter(None, others))]


def facts_of(campaign: Campaign) -> list[str]:
    """What was compared, what was taken over from earlier campaigns, and what code ran."""
    facts, comparison = [], campaign.comparison
    if comparison is not None:
        facts += [gate.sides_text(comparison), gate.reach_text(comparison, campaign.ran)]
    if campaign.replayed_runs:
        kept = count(len(campaign.corpus.opening), "scenario")
        facts.append(f"replayed {campaign.replayed_runs:,} of the {kept} that were kept before")
    if campaign.corpus_runs:
        shipped = count(len(campaign.corpus.starting), "scenario")
        facts.append(f"replayed {campaign.corpus_runs:,} of the {shipped} of the starting corpus")
    if campaign.reach is not None:
        facts.append(reach_line(campaign.reach))
    return facts


def warnings_of(campaign: Campaign) -> list[str]:
    """What the verdict passes over."""
    comparison = campaign.comparison
    warnings = gate.comparison_warnings(comparison, campaign.ran) if comparison else []
    for each in (*campaign.having("inherited"), *campaign.having("known")):
        about = f". {each.finding.about}" if each.finding.about and not comparison else ""
        title, why = gate.title_of(each.finding), f" ({each.why})" if each.why else ""
        replay = f". To replay it: {command_for(each, campaign.target)}" if each.path else ""
        warnings.append(f"{each.standing}: {title}, {count(each.hits, 'run')}{why}{about}{replay}")
        warnings += [f"warning: {gate.hidden_warning(each.finding)}"] * each.is_hidden
    if risk := campaign.first_risk:
        ended = f"{count(campaign.risky_runs, 'run')}, the first as {risk.message}"
        warnings.append(f"accepted risk: {ended} ({risk.note}). {TO_FAIL_ON_RISKS}")
    for each in campaign.having("unjudged"):
        title, runs = gate.title_of(each.finding), count(each.hits, "run")
        warnings.append(f"not judged: {title}, {runs} ({each.why}; {each.path or 'not saved'})")
    return warnings + gate.listing_warnings(campaign.listing)


def _verdict(campaign: Campaign) -> Text:
    if campaign.exit_code not in (0, 1):
        return incomplete()
    doubts = gate.caveats(campaign.comparison, campaign.ran, campaign.newly_refused)
    return verdict(not campaign.new, doubts)


def show_coverage(campaign: Campaign, outcome: Text | None = None) -> Group:
    """What was searched and what was not, so that a pass says how much it means."""
    info, missed = info_of(campaign), campaign.never_reached
    totals = (
        f"  {count(campaign.runs, 'run')}, {count(campaign.steps, 'step')} in "
        f"{campaign.seconds:.1f} s, seed {campaign.seed}, digest {campaign.digest}"
    )
    facts = [
        describe_engine(info, campaign.target),
        *renames_of(info),
        *facts_of(campaign),
        f"reached {len(campaign.situations) - len(missed)} of {len(campaign.situations)} "
        f"situations; {count(campaign.repeated_runs, 'run')} repeated with the same digest",
    ]
    if len(campaign.models) > 1:
        facts.append(f"models {', '.join(sorted(campaign.models))}")
    if campaign.resumed_runs:
        facts.append(f"resumed after {count(campaign.resumed_runs, 'run')}")
    if campaign.refused_runs:
        refused = count(campaign.refused_runs, "configuration")
        facts.append(f"the engine refused {refused}, the last because {campaign.last_refusal}")
    warnings = [f"not checked: {blind}" for blind in info.unchecked]
    if missed and not campaign.new:
        warnings += textwrap.wrap(f"never reached: {', '.join(missed)}", 72, break_on_hyphens=False)
    warnings += warnings_of(campaign)
    warnings += [
        f"error: {each.message} ({each.path or 'not saved'})" for each in campaign.troubles
    ]
    warnings += [f"error: {campaign.why_unsaved}"] * bool(campaign.why_unsaved)
    warnings += ["interrupted: everything found so far is saved"] * campaign.interrupted
    return Group(
        Text.assemble(outcome or _verdict(campaign), text(totals)),
        *[text(f"      {why_empty(campaign)}", "bold yellow")] * campaign.is_empty,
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
            "symptoms": [
                finding_json(each.finding) | {"scenario": each.path} for each in discovery.symptoms
            ],
        }
        | _unsaved_json(discovery, target)
        for discovery in discoveries
        for finding in findings_of(discovery)
    ]


def _unsaved_json(discovery: Discovery, target: Target) -> dict[str, str]:
    if not discovery.why_unsaved:
        return {}
    return {
        "why_unsaved": discovery.why_unsaved,
        "scenario_text": dumps(saved_scenario(discovery, target)),
    }


def campaign_json(campaign: Campaign) -> dict[str, Any]:
    return {
        "verdict": "fail" if campaign.new or errors_of(campaign) else "pass",
        "summary": verdict_text(campaign),
        "steps": campaign.steps,
        "seconds": round(campaign.seconds, 3),
        "digest": campaign.digest,
        "findings": discoveries_json(campaign.new, campaign.target),
        "runs": campaign.runs,
        "reached": dict(sorted(campaign.reached.items())),
        "models": sorted(campaign.models),
        "never_reached": campaign.never_reached,
        **reach_json(campaign.reach),
        "known": discoveries_json(campaign.having("known"), campaign.target),
        "inherited": discoveries_json(campaign.having("inherited"), campaign.target),
        "fixed": campaign.listing.fixed,
        **gate.comparison_json(campaign.comparison, campaign.ran),
        "warnings": warnings_of(campaign),
        "seed": campaign.seed,
        **engine_json(info_of(campaign), campaign.target),
        "refused_runs": campaign.refused_runs,
        "risky_runs": campaign.risky_runs,
        "blocked_runs": campaign.blocked_runs,
        "replayed_runs": campaign.replayed_runs,
        "corpus_runs": campaign.corpus_runs,
        "repeated_runs": campaign.repeated_runs,
        "resumed_runs": campaign.resumed_runs,
        "errors": [
            {"message": each.message, "scenario": each.path} for each in errors_of(campaign)
        ],
        "interrupted": campaign.interrupted,
    }


def campaign_cases(campaign: Campaign) -> list[Case]:
    engine = describe_engine(info_of(campaign), campaign.target)
    tested = "; ".join((engine, *facts_of(campaign)))
    cases = [
        Case(
            title_among(discovery, campaign),
            discovery.found_after_s,
            plain_text(show_discovery(discovery, campaign.target)),
            tested=tested,
        )
        for discovery in campaign.new
    ]
    cases += [Case("slotsim itself", failure=trouble.message) for trouble in errors_of(campaign)]
    skipped = "interrupted" if campaign.interrupted else None
    return cases or [Case(f"seed {campaign.seed}", campaign.seconds, None, skipped, tested)]


def regression_of(discovery: Discovery, target: Target) -> Regression:
    name = discovery.path or discovery.finding.kind
    return Regression(name, saved_scenario(discovery, target), target)


def campaign_regressions(campaign: Campaign) -> list[Regression]:
    return [regression_of(discovery, campaign.target) for discovery in campaign.new]


def _known_entry(finding: Finding) -> str:
    keys = {"kind": finding.kind, "pool": finding.pool or "none"}
    keys |= {"station": finding.station or "", "function": finding.function or ""}
    return f"{{ {', '.join(f'{k} = {toml_value(v)}' for k, v in keys.items() if v)} }}"

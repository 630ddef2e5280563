"""The report of `slotsim repro`."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace
from rich.console import Group, RenderableType
from rich.text import Text

from slotsim.backend.builtin.faults import FAULTS
from slotsim.reports.campaigns import (
    campaign_cases,
    campaign_json,
    command_for,
    discoveries_json,
    info_of,
    show_coverage,
    show_discovery,
)
from slotsim.reports.console import count, plain_text, text
from slotsim.reports.findings import describe_engine, headline
from slotsim.reports.gate import cause_text
from slotsim.reports.junit import Case
from slotsim.reports.reading import format_settings, labelled, reading_json, show_verdict
from slotsim.sim.novelty.likeness import identity
from slotsim.sim.repro.reproduce import Repro, Suspect
from slotsim.sim.repro.scaling import sizes_of
from slotsim.sim.repro.setting import NOT_OURS
from slotsim.sim.results import joined_digest
from slotsim.sim.search.campaign import Campaign, Discovery

_SEARCHED = "large sizes were scaled down, and the rest was searched over"
_DROPPED_SHOWN = 16
_NOTABLE = re.compile(
    r"^(?:model_path|host|port|[a-z]{1,2}p_size)$|hierarchical|radix|disaggregation_mode"
)
"""The dropped arguments that a user will most want to know of."""


def whole_campaign(repro: Repro) -> Campaign:
    """All the searches as one."""
    parts = [campaign for hunt in repro.hunts.values() for campaign in hunt.campaigns]
    totals = ("runs", "steps", "seconds", "refused_runs", "rejected_runs", "repeated_runs")
    return replace(
        parts[0],
        **{name: sum(getattr(part, name) for part in parts) for name in totals},
        target=repro.target,
        digest=joined_digest(part.digest for part in parts),
        reached=dict(sum((Counter(part.reached) for part in parts), Counter[str]())),
        tree_cores=sorted({core for part in parts for core in part.tree_cores}),
        unchecked=sorted({blind for part in parts for blind in part.unchecked}),
        last_refusal=max(part.last_refusal for part in parts),
        discoveries=[suspect.match.small for suspect in repro.suspects],
        troubles=[trouble for part in parts for trouble in part.troubles],
        interrupted=parts[-1].interrupted,
    )


def show_repro(repro: Repro) -> Group:
    parts: list[RenderableType] = [*show_verdict(repro.reading.boot), Text()]
    parts += [*(labelled(label, words) for label, words in _setting(repro)), Text()]
    parts += _candidates(repro) if repro.among_known_faults else _reproductions(repro)
    parts += [Text(), show_coverage(whole_campaign(repro))]
    if repro.suspects:
        parts.append(text(f"replay: {_command(repro.suspects[0])}"))
    return Group(*parts)


def repro_json(repro: Repro) -> dict[str, Any]:
    document = campaign_json(whole_campaign(repro)) | {
        "findings": [finding for suspect in repro.suspects for finding in _findings(suspect)],
        "log": {key: value for key, value in reading_json(repro.reading).items() if key != "boots"},
        "config": repro.setting.values,
        "dropped": sorted(repro.setting.dropped),
    }
    if not repro.among_known_faults:
        return document | {"other_findings": discoveries_json(_others(repro, None), repro.target)}
    return document | {
        "candidates": [suspect.target.fault for suspect in repro.suspects],
        "not_candidates": dict(_not_candidates(repro)),
    }


def repro_cases(repro: Repro) -> list[Case]:
    campaign = whole_campaign(repro)
    return [
        Case(
            suspect.target.fault or cause_text(suspect.match.small.finding),
            suspect.match.small.found_after_s,
            plain_text(show_discovery(suspect.match.small, suspect.target)),
            tested=describe_engine(info_of(campaign), suspect.target),
        )
        for suspect in repro.suspects
    ] or campaign_cases(campaign)


def _findings(suspect: Suspect) -> list[dict[str, Any]]:
    large = suspect.match.large
    more = {
        "fault": suspect.target.fault,
        "confirmed": large is not None,
        "scenario_at_log_sizes": large.path if large else None,
        "evidence": [{"weight": clue.weight, "message": clue.words} for clue in suspect.clues],
    }
    return [finding | more for finding in discoveries_json([suspect.match.small], suspect.target)]


def _command(suspect: Suspect) -> str:
    return command_for(suspect.match.small, suspect.target)


def _setting(repro: Repro) -> Iterator[tuple[str, str]]:
    setting = repro.setting
    shown = {key: value for key, value in setting.values.items() if value is not False}
    yield "under", f"{format_settings(shown) or 'no known setting'}; {_SEARCHED}"
    plain = sorted(key for key, reason in setting.dropped.items() if reason == NOT_OURS)
    plain.sort(key=lambda key: not _NOTABLE.search(key))
    if plain:
        rest = len(plain) - _DROPPED_SHOWN
        more = f", and {rest} more (see --json)" if rest > 0 else ""
        yield "dropped", ", ".join(plain[:_DROPPED_SHOWN]) + more
    for key, reason in setting.dropped.items():
        if reason != NOT_OURS:
            yield "dropped", f"{key}, since {reason}"


def _reproductions(repro: Repro) -> Iterator[RenderableType]:
    for suspect in repro.suspects:
        yield text(f"reproduced, {_confirmation(repro, suspect)}:", "bold")
        yield show_discovery(suspect.match.small, suspect.target)
        yield from (text(f"warning: {clue.words}", "yellow") for clue in suspect.clues)
        if suspect.match.large and sizes_of(repro.setting):
            yield text(f"at the log's sizes: {command_for(suspect.match.large, suspect.target)}")
    if not repro.suspects:
        yield text("not reproduced: no scenario gave the log's symptom.", "bold yellow")
        yield text("  Search for longer with --time, or add what the log lacks with --set.")
    if others := _others(repro, None):
        yield Text()
        yield text("also found, with another symptom:", "bold")
    for other in others:
        yield text(f"  {headline(other.finding)}")
        yield text(f"    replay: {command_for(other, repro.target)}", "dim")


def _confirmation(repro: Repro, suspect: Suspect) -> str:
    if not sizes_of(repro.setting):
        return "in small pools (the log gives no sizes)"
    if suspect.match.large is None:
        return "but only in small pools, NOT at the log's own sizes"
    return "and confirmed at the log's own sizes"


def _candidates(repro: Repro) -> Iterator[RenderableType]:
    if repro.suspects:
        yield text("candidates, not causes: known faults that gave this symptom here", "bold")
    else:
        yield text("no candidate: no known fault gave this symptom here.", "bold yellow")
    for rank, suspect in enumerate(repro.suspects, 1):
        name, small = suspect.target.fault or "", suspect.match.small
        yield Text()
        yield Text.assemble(text(f"{rank}. {name}", "bold red"), text(f"  {FAULTS[name].summary}"))
        yield text(f"   {headline(small.finding)}")
        for clue in suspect.clues:
            yield text(f"   {'for' if clue.weight > 0 else 'against'}: {clue.words}", "dim")
        yield text(f"   {count(len(small.scenario.events), 'event')}: {_command(suspect)}")
    yield Text()
    reasons: dict[str, list[str]] = {}
    for name, reason in _not_candidates(repro):
        reasons.setdefault(reason, []).append(name)
    for reason, names in reasons.items():
        words = f"{reason}: {', '.join(names)}"
        lines = textwrap.wrap(words, 100, subsequent_indent="  ", break_on_hyphens=False)
        yield from (text(line, "dim") for line in lines)
    yield text("To search your own engine instead, add --engine VERSION or --engine PATH.")


def _not_candidates(repro: Repro) -> Iterator[tuple[str, str]]:
    for name, hunt in repro.hunts.items():
        if name and not hunt.matches:
            yield name, "gave another symptom" if _others(repro, name) else "broke nothing"


def _others(repro: Repro, fault: str | None) -> list[Discovery]:
    found = (each for campaign in repro.hunts[fault].campaigns for each in campaign.discoveries)
    return list(
        {identity(each.finding): each for each in found if each.standing == "other"}.values()
    )

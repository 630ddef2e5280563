"""The report of `slotsim repro`."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from slotsim.backend.builtin.faults import FAULTS
from slotsim.reports.campaigns import (
    campaign_cases,
    campaign_json,
    command_for,
    discoveries_json,
    info_of,
    regression_of,
    show_coverage,
    show_discovery,
    show_unsaved,
)
from slotsim.reports.console import count, incomplete, plain_text, text
from slotsim.reports.findings import describe_engine, headline
from slotsim.reports.gate import cause_text
from slotsim.reports.junit import Case
from slotsim.reports.reading import format_settings, labelled, reading_json, show_verdict, telling
from slotsim.reports.regression import Regression
from slotsim.sim.novelty.likeness import identity
from slotsim.sim.repro.records import Repro, Reproduction
from slotsim.sim.repro.scaling import sizes_of
from slotsim.sim.repro.setting import NOT_OURS, OTHER_MODEL
from slotsim.sim.search.campaign import Discovery

_SEARCHED = "large sizes were scaled down, and the rest was searched over"
_DROPPED_SHOWN = 16
_NOTABLE = re.compile(
    r"^(?:model_path|host|port|[a-z]{1,2}p_size)$|hierarchical|radix|disaggregation_mode"
)
"""The dropped arguments that a user will most want to know of."""


def show_repro(repro: Repro) -> Group:
    parts: list[RenderableType] = [*show_verdict(repro.reading.boot), Text()]
    parts += [*(labelled(label, words) for label, words in _setting(repro)), Text()]
    parts += _candidates(repro) if repro.among_known_faults else _reproductions(repro)
    parts += [Text(), show_coverage(repro.campaign, _outcome(repro))]
    if repro.reproductions and not repro.reproductions[0].why_unsaved:
        parts.append(text(f"replay: {_command(repro.reproductions[0])}"))
    return Group(*parts)


def repro_json(repro: Repro) -> dict[str, Any]:
    document = campaign_json(repro.campaign) | {
        "summary": _outcome(repro).plain,
        "findings": [finding for found in repro.reproductions for finding in _findings(found)],
        "log": {key: value for key, value in reading_json(repro.reading).items() if key != "boots"},
        "config": repro.setting.values,
        "dropped": sorted(repro.setting.dropped),
    }
    if not repro.among_known_faults:
        return document | {"other_findings": discoveries_json(_others(repro, None), repro.target)}
    return document | {
        "candidates": [found.target.fault for found in repro.reproductions],
        "not_candidates": dict(_not_candidates(repro)),
    }


def repro_cases(repro: Repro) -> list[Case]:
    campaign = repro.campaign
    if campaign.exit_code == 0:
        tested = describe_engine(info_of(campaign), campaign.target)
        return [Case(f"seed {campaign.seed}", campaign.seconds, None, "not reproduced", tested)]
    return [
        Case(
            found.target.fault or cause_text(found.finding),
            found.found_after_s,
            plain_text(show_discovery(found, found.target)),
            tested=describe_engine(info_of(campaign), found.target),
        )
        for found in repro.reproductions
    ] or campaign_cases(campaign)


def repro_regressions(repro: Repro) -> list[Regression]:
    return [regression_of(found, found.target) for found in repro.reproductions]


def _outcome(repro: Repro) -> Text:
    """The log shows a fault, so a search that finds none is no pass."""
    if not repro.reproductions:
        return incomplete() if repro.campaign.exit_code else text("not reproduced", "bold yellow")
    if repro.among_known_faults:
        return text(count(len(repro.reproductions), "candidate"), "bold red")
    return text("reproduced", "bold red")


def _findings(found: Reproduction) -> list[dict[str, Any]]:
    large = found.at_log_sizes
    more = {
        "fault": found.target.fault,
        "confirmed": large is not None,
        "scenario_at_log_sizes": large.path if large else None,
        "evidence": [{"weight": clue.weight, "message": clue.words} for clue in found.clues],
    }
    return [finding | more for finding in discoveries_json([found], found.target)]


def _command(found: Reproduction) -> str:
    return command_for(found, found.target)


def _setting(repro: Repro) -> Iterator[tuple[str, str]]:
    setting = repro.setting
    shown = telling(setting.values)
    yield "under", f"{format_settings(shown) or 'no known setting'}; {_SEARCHED}"
    plain = sorted(key for key, reason in setting.dropped.items() if reason == NOT_OURS)
    plain.sort(key=lambda key: not _NOTABLE.search(key))
    if plain:
        rest = len(plain) - _DROPPED_SHOWN
        more = f", and {rest} more (see --json)" if rest > 0 else ""
        yield "dropped", ", ".join(plain[:_DROPPED_SHOWN]) + more
    if unused := [key for key, reason in setting.dropped.items() if reason == OTHER_MODEL]:
        yield "dropped", f"{', '.join(unused)}, as for another model (choose with --set model=KIND)"
    for key, reason in setting.dropped.items():
        if reason not in (NOT_OURS, OTHER_MODEL):
            yield "dropped", f"{key}, since {reason}"
    for note in (*repro.reading.boot.notes, *repro.reading.notes):
        yield "note", note


def _reproductions(repro: Repro) -> Iterator[RenderableType]:
    for found in repro.reproductions:
        yield text(f"reproduced, {_confirmation(repro, found)}:", "bold")
        yield show_discovery(found, found.target)
        yield from (text(f"warning: {clue.words}", "yellow") for clue in found.clues)
        if found.at_log_sizes and sizes_of(repro.setting):
            yield text(f"at the log's sizes: {command_for(found.at_log_sizes, found.target)}")
            yield from show_unsaved(found.at_log_sizes, found.target)
    if not repro.reproductions:
        yield text("not reproduced: no scenario gave the log's symptom.", "bold yellow")
        yield text("  Search for longer with --time, or add what the log lacks with --set.")
    if others := _others(repro, None):
        yield Text()
        yield text("also found, with another symptom:", "bold")
    for other in others:
        yield text(f"  {headline(other.finding)}")
        yield text(f"    replay: {command_for(other, repro.target)}", "dim")
        yield from show_unsaved(other, repro.target)


def _confirmation(repro: Repro, found: Reproduction) -> str:
    if not sizes_of(repro.setting):
        return "in small pools (the log gives no sizes)"
    if found.at_log_sizes is None:
        return "but only in small pools, NOT at the log's own sizes"
    return "and confirmed at the log's own sizes"


def _candidates(repro: Repro) -> Iterator[RenderableType]:
    if repro.reproductions:
        yield text("candidates, not causes: known faults that gave this symptom here", "bold")
    else:
        yield text("no candidate: no known fault gave this symptom here.", "bold yellow")
    for rank, found in enumerate(repro.reproductions, 1):
        name = found.target.fault or ""
        yield Text()
        yield Text.assemble(text(f"{rank}. {name}", "bold red"), text(f"  {FAULTS[name].summary}"))
        yield text(f"   {headline(found.finding)}")
        for clue in found.clues:
            yield text(f"   {'for' if clue.weight > 0 else 'against'}: {clue.words}", "dim")
        yield text(f"   {count(len(found.scenario.events), 'event')}: {_command(found)}")
        yield from show_unsaved(found, found.target)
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
    for name, campaign in repro.campaigns.items():
        if name and not campaign.new:
            yield name, "gave another symptom" if _others(repro, name) else "broke nothing"


def _others(repro: Repro, fault: str | None) -> list[Discovery]:
    found = repro.campaigns[fault].discoveries
    return list(
        {identity(each.finding): each for each in found if each.standing == "other"}.values()
    )

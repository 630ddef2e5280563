"""The report of `slotsim confirm`."""

import dataclasses
from typing import Any

from rich.console import Group

from slotsim.backend.live.serving import Launch
from slotsim.reports.console import count, text
from slotsim.reports.documents import engine_json, finding_json
from slotsim.reports.findings import headline
from slotsim.sim.confirm.records import Confirmation

_PURPOSES = {
    "/slow_down": "only to hit the right round",
    "/flush_cache": "for a cold cache",
    "/reset_prefix_cache": "for a cold cache",
}


def show_launch(launch: Launch) -> Group:
    commands = [text(f"  {command}", "cyan") for command in launch.commands]
    notes = [text(f"  {note}") for note in launch.notes]
    return Group(text("The server must have been started like this:"), *commands, *notes)


def show_confirmation(confirmation: Confirmation) -> Group:
    played, finding = confirmation.played, confirmation.finding
    if confirmation.is_confirmed and played:
        verdict = text(f"CONFIRMED on {played.server}", "bold red")
    elif played and played.verdict.control_symptom:
        verdict = text("not confirmed: the control fails too, so this shows nothing", "bold yellow")
    elif played:
        verdict = text(f"not confirmed on {played.server}", "bold green")
    else:
        verdict = text("not tried on a server", "bold yellow")
    found = headline(finding) if finding else f"nothing on {confirmation.engine}"
    named = [("fault", f"{finding.name}: {finding.about}")] if finding and finding.name else []
    rows = [("slotsim finds", found), *named, *facts_of(confirmation)]
    rows += [("wrote", path) for path in confirmation.exported]
    lines = [text(f"  {label:<15}{words}") for label, words in rows]
    return Group(text(confirmation.source.name, "bold"), *lines, verdict)


def facts_of(confirmation: Confirmation) -> list[tuple[str, str]]:
    """What was played and what was seen, each with a label."""
    played, attempt = confirmation.played, confirmation.attempt
    changes = [("changed", change) for change in attempt["changes"]]
    if played is None:
        return [*changes, ("control", attempt["control"]["title"])]
    verdict, facts = played.verdict, []
    if verdict.symptom:
        facts.append(("symptom", verdict.symptom.text))
    elif other := verdict.other_symptom:
        facts.append(("symptom", f"{other.text}, but not as this finding would have it"))
    elif not verdict.control_symptom:
        facts.append(("symptom", f"none in {count(verdict.plays, 'play')}"))
    if played.crash:
        facts.append(("server's log", played.crash))
    outcome = f"fail, {verdict.control_symptom.text}" if verdict.control_symptom else "pass"
    routes = (
        f"{each} ({_PURPOSES[each]})" if each in _PURPOSES else each for each in played.routes
    )
    return [
        *facts,
        ("control", f"{attempt['control']['title']}: {outcome}"),
        *changes,
        ("as an operator", ", ".join(routes)),
        *(("note", note) for note in verdict.notes),
    ]


def confirmation_json(confirmation: Confirmation) -> dict[str, Any]:
    played, attempt, finding = confirmation.played, confirmation.attempt, confirmation.finding
    symptom = played and played.verdict.symptom
    other = played and played.verdict.other_symptom
    bad = played and played.verdict.control_symptom
    return {
        "scenario": confirmation.source.name,
        "confirmed": confirmation.is_confirmed,
        "symptom": symptom and symptom.kind,
        "detail": symptom and symptom.text,
        "other_symptom": other and dataclasses.asdict(other),
        "crash": played and played.crash,
        "control": confirmation.control,
        "control_traffic": attempt["control"]["title"],
        "control_symptom": bad and dataclasses.asdict(bad),
        "server": played and played.server,
        "plays": played.verdict.plays if played else 0,
        "notes": played.verdict.notes if played else [],
        "changes": attempt["changes"],
        "routes": played.routes if played else (),
        "model": confirmation.case.scenario.sim.model,
        "launch": confirmation.case.launch.commands,
        "exported": confirmation.exported,
        **engine_json(confirmation.info, confirmation.target),
        "findings": [finding_json(finding)] if finding else [],
    }

"""A finding in words: what is wrong, the slot's life, the suspects, how to see it again."""

import shlex
from collections.abc import Sequence

from msgspec.structs import replace
from rich.console import Group
from rich.text import Text

from slotsim.backend import targets
from slotsim.backend.protocol import Info, Target
from slotsim.files import STANDARD_INPUT
from slotsim.reports.console import count, text, verdict
from slotsim.reports.gate import sides_text
from slotsim.reports.hunks import show_guilty
from slotsim.reports.races import show_race
from slotsim.reports.stalls import show_wait
from slotsim.reports.suspects import each_suspected_once, show_suspects
from slotsim.scenarios.reader import Source
from slotsim.scenarios.scenario import Replay, Scenario
from slotsim.scenarios.writer import dumps
from slotsim.sim.gate.comparison import Comparison
from slotsim.sim.results import Finding, Result

FRAMES_SHOWN = 6
RENAMES_SHOWN = 5
UNSAVED = "failing.toml"
"""What a replay command calls a scenario that is in no file."""
TO_FAIL_ON_RISKS = "To have one fail, add --set fail_on_risks=true."
ENDED_AT_A_RISK = f"the run ended at an accepted risk. {TO_FAIL_ON_RISKS}"


def describe_engine(info: Info, target: Target) -> str:
    """What was tested. Every report says it."""
    parts = [
        f"backend {info.backend}",
        f"engine {info.engine}",
        *[f"tree core {info.tree_core}"] * info.has_tree,
        f"device {info.device}",
    ]
    if target.fault:
        parts.append(f"fault {target.fault}")
    if target.check:
        parts.append(f"check {target.check}")
    return ", ".join(parts)


def renames_of(info: Info) -> list[str]:
    lines = [f"followed: {old} -> {new}" for old, new in info.renamed[:RENAMES_SHOWN]]
    more = len(info.renamed) - len(lines)
    return [*lines, *[f"and {more:,} more (see --json)"] * (more > 0)]


def headline(finding: Finding) -> str:
    when = f"{'in' if finding.kind in ('crash', 'sync', 'race') else 'after'} step {finding.step}"
    when += f" on {finding.server}" if finding.server else ""
    where = f" {when} ({finding.label})" if finding.station else ""
    if finding.server and not where:
        return f"{finding.kind} on {finding.server}: {finding.message}"
    if finding.kind in ("crash", "stall", "sync", "race") and where:
        return f"{finding.kind}{where}: {' '.join(finding.message.split())}"
    return f"{finding.kind}: {finding.message}{where}"


def risk_text(risk: Finding) -> str:
    return f"{headline(risk).removeprefix('risk: ')}: {risk.note}"


def is_noticed_elsewhere(finding: Finding) -> bool:
    """Than at the line that is responsible, where to say both would be to say it twice."""
    proven = [each.site for each in finding.suspects[:1] if each.responsible]
    return finding.site is not None and finding.site not in proven and not finding.race


def show_findings(findings: Sequence[Finding]) -> list[Group]:
    return [show_finding(finding) for finding in each_suspected_once(findings)]


def show_finding(finding: Finding) -> Group:
    lines = [text(headline(finding), "bold red")]
    lines += show_guilty(finding.guilty)
    if finding.note:
        lines.append(text(f"  {finding.note}"))
    lines += show_wait(finding.wait)
    lines += show_race(finding.race)
    lines += _life(finding)
    if finding.frames:
        lines.append(Text())
        for frame in finding.frames[-FRAMES_SHOWN:]:
            lines.append(text(f"  {frame} in {frame.function}"))
    if is_noticed_elsewhere(finding):
        lines.append(text(f"  noticed in {finding.function}, {finding.site}"))
    lines += show_suspects(finding)
    if finding.name:
        listed = f"  This is the known fault {finding.name}. {finding.about}"
        lines.append(text(listed.rstrip(), "yellow"))
    if finding.why:
        lines.append(text(f"  It counts because {finding.why}.", "yellow"))
    if finding.injected:
        lines.append(
            text("  An injected event came first: clients alone may not cause this.", "dim")
        )
    return Group(*lines, Text())


def show_outcome(name: str, target: Target, result: Result, caveats: str = "") -> Group:
    """The closing lines of one run."""
    totals = f"{count(result.steps, 'step')} in {result.seconds:.2f} s, digest {result.digest}"
    return Group(
        Text.assemble(verdict(not result.findings, caveats), text(f"  {name}: {totals}")),
        text(f"      {describe_engine(result.info, target)}", "dim"),
        *(text(f"      {line}", "dim") for line in renames_of(result.info)),
        *(text(f"      not checked: {blind}", "yellow") for blind in result.info.unchecked),
    )


def failure_report(
    source: Source, target: Target, result: Result, comparison: Comparison | None = None
) -> Group:
    """For a test: a scenario that is in no file is printed whole."""
    parts: list[Group | Text] = [*show_findings(result.findings)]
    parts.append(show_outcome(source.name, target, result))
    if comparison is not None:
        parts.append(text(f"      {sides_text(comparison)}", "dim"))
    if source.text and source.name != "scenario":
        parts.append(text(f"replay: {replay_command(source.name, target, source.scenario.replay)}"))
    else:
        scenario = replace(source.scenario, replay=targets.replay_table(target), expect=None)
        parts += [Text(), show_whole(scenario, target)]
    return Group(*parts)


def show_whole(scenario: Scenario, target: Target) -> Group:
    """For a scenario that is in no file."""
    command = replay_command(UNSAVED, target, scenario.replay)
    lines = [f"replay: save this as {UNSAVED}, then {command}", "", *dumps(scenario).split("\n")]
    return Group(*map(text, lines))


def replay_command(
    name: str, target: Target, replay: Replay, assignments: Sequence[str] = ()
) -> str:
    """The command that runs a file on `target`, with a flag wherever its `[replay]` differs."""
    file = "-" if name == STANDARD_INPUT else f"./{name}" if name.startswith("-") else name
    words = ["slotsim", "run", file]
    for flag, value in targets.flags_for(target, replay).items():
        words += [f"--{flag}", value]
    for flag, values in (("--plugin", target.plugins), ("--set", assignments)):
        words += [word for value in values for word in (flag, value)]
    return shlex.join(words)


def _life(finding: Finding) -> list[Text]:
    if not finding.life:
        return []
    rows = [
        [text(cell) for cell in (f"step {each.step}", each.label, f"{each.before} -> {each.after}")]
        for each in finding.life
    ]
    widths = [max(row[column].cell_len for row in rows) for column in range(3)]
    lines = [Text()]
    if len(finding.ids) > 1:
        lines.append(text(f"  {finding.pool} slot {finding.life[0].slot_id}:", "dim"))
    for row, handover in zip(rows, finding.life, strict=True):
        for cell, width in zip(row, widths, strict=True):
            cell.pad_right(width - cell.cell_len)
        lines.append(Text("  ").join([Text(), *row, text(handover.site or "", "cyan")]))
    return lines

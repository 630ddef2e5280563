"""A finding's suspects in words, with the source around the first."""

import textwrap
from collections.abc import Sequence

from msgspec.structs import replace
from rich.text import Text

from slotsim.reports.console import text
from slotsim.sim.results import Finding, Suspect

SUSPECTS_SHOWN = 3


def role_of(suspect: Suspect) -> str:
    return "responsible" if suspect.responsible else "first suspect"


def source_lines(finding: Finding) -> list[tuple[bool, str]]:
    """Each with whether it is the first suspect. None, if a hunk or a test shows that already."""
    first = finding.suspects[0]
    test = finding.wait.test if finding.wait else None
    is_in_hunk = finding.guilty is not None and finding.guilty.outcome == "found"
    if first.source is None or is_in_hunk or (test and test.site == first.site):
        return []
    start, lines = first.source.first_line, textwrap.dedent("\n".join(first.source.lines))
    width = len(str(start + len(first.source.lines)))
    return [
        (first.site.endswith(f":{number}"), f"{number:>{width}} | {line}".rstrip())
        for number, line in enumerate(lines.split("\n"), start)
    ]


def each_suspected_once(findings: Sequence[Finding]) -> list[Finding]:
    """What else broke in a step has the suspects of the first finding, which need no repeating."""
    return [
        replace(each, suspects=()) if index and each.suspects == findings[0].suspects else each
        for index, each in enumerate(findings)
    ]


def show_suspects(finding: Finding) -> list[Text]:
    if not finding.suspects:
        why = finding.why_no_suspects
        return [text(f"  no suspects: {why}", "yellow")] if why else []
    first, *others = finding.suspects[:SUSPECTS_SHOWN]
    lines = [Text(), text(f"  {role_of(first)}: {first.site} in {first.function}", "bold red")]
    lines.append(text(f"    {first.why}"))
    for is_it, line in source_lines(finding):
        lines.append(text(f"    {'>' if is_it else ' '} {line}", "bold" if is_it else "dim"))
    for other in others:
        lines.append(text(f"  also suspect: {other.site} in {other.function}", "red"))
        lines.append(text(f"    {other.why}"))
    return lines

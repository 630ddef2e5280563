"""The guilty hunks of a change, in words and as a diff."""

from rich.text import Text

from slotsim.reports.console import count, text
from slotsim.sim.hunks.records import Guilty

MOST_LINES = 40
"""Of one hunk. A new file is a single hunk, however long it is."""

_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def guilty_sentence(guilty: Guilty) -> str:
    among = f"of the change's {count(guilty.total, 'hunk')}"
    if guilty.outcome == "none":
        return f"None {among} was found guilty: {guilty.why}."
    if not guilty.hunks:
        return f"The search for the guilty one {among} stopped: {guilty.why}."
    if guilty.outcome == "bound":
        fewer = f"The search for fewer stopped: {guilty.why}. The likeliest:"
        return f"Undoing {guilty.count:,} {among} cures it. {fewer}"
    which = f"these {guilty.count:,} {among} together" if guilty.count > 1 else f"this one {among}"
    which = which if guilty.total > 1 else "the change's only hunk"
    shown = f". The first {len(guilty.hunks)}" * (len(guilty.hunks) < guilty.count)
    return f"Undoing {which} cures it{f', although {guilty.why}' * bool(guilty.why)}{shown}:"


def diff_lines(diff: str) -> list[str]:
    lines = diff.expandtabs(4).removesuffix("\n").split("\n")
    more = len(lines) - MOST_LINES
    return [*lines[:MOST_LINES], *[f"... {count(more, 'more line')} (see --json)"] * (more > 0)]


def show_guilty(guilty: Guilty | None) -> list[Text]:
    if guilty is None:
        return []
    lines = [
        text(f"  {guilty_sentence(guilty)}", "bold" if guilty.outcome == "found" else "yellow")
    ]
    for hunk in guilty.hunks:
        for index, line in enumerate(diff_lines(hunk.diff)):
            lines.append(text(f"    {line}", "bold" if index < 2 else _STYLES.get(line[:1], "")))
    return [*lines, *[Text()] * bool(guilty.hunks)]

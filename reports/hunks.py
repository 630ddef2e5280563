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
        return f"No guilty hunk was found: {guilty.why}."
    if guilty.outcome == "bound":
        return (
            f"Undoing {guilty.count:,} {among} cures it. The search for fewer stopped: "
            f"{guilty.why}." + " The likeliest:" * bool(guilty.hunks)
        )
    if guilty.total == 1:
        return "Undoing the change's only hunk cures it:"
    if guilty.count == 1:
        return f"Undoing this one {among} cures it:"
    return f"Undoing these {guilty.count:,} {among} cures it, and each of them is needed:"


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
    return [*lines, Text()]

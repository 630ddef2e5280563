"""A race in words, as ThreadSanitizer gives one: both accesses, then the wait that is missing."""

from rich.text import Text

from slotsim.invariants.accesses import Race, Side
from slotsim.reports.console import text


def race_lines(race: Race) -> list[str]:
    lines = [*_side_lines("", race.later), *_side_lines("earlier ", race.earlier)]
    lines.append(f"missing wait: {race.missing}")
    if race.last_wait:
        wait = f"{race.last_wait} in {race.last_wait.function}"
        lines.append(f"  its last wait for that stream does not cover the earlier access: {wait}")
    if race.needs_sync_check:
        lines.append(
            "  a wait inside a call such as .item() may order them: replay with --check sync"
        )
    return lines


def _side_lines(when: str, side: Side) -> list[str]:
    where = side.stream_in_words or "the host"
    title = f"{when}{side.action} by {side.by}, on {where}, in step {side.step}:"
    return [title, *(f"  {frame} in {frame.function}" for frame in side.frames)]


def show_race(race: Race | None) -> list[Text]:
    if race is None:
        return []
    lines = race_lines(race)
    return [Text(), *(text(f"  {line}", "" if line.startswith(" ") else "bold") for line in lines)]

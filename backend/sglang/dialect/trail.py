"""A lost slot's trail through the station lines that some forks print."""

import re
from collections.abc import Iterable, Sequence

from slotsim.scenarios.logs.reading import TrailLine

_SLOTS = re.compile(r"slots?=\[?(\d{1,18}(?:, ?\d{1,18})*)", re.IGNORECASE)
_REQUEST = re.compile(r"\brid=['\"]?([\w-]+)", re.IGNORECASE)
_MOST_SLOTS = 8
_MOST_LINES = 12


def follow(lines: Sequence[TrailLine], ids: Iterable[int]) -> tuple[TrailLine, ...]:
    """For each id: the lines of the last request that had it, from when it first did."""
    trail: set[TrailLine] = set()
    for slot in list(ids)[:_MOST_SLOTS]:
        naming = [line for line in lines if slot in _slots(line.text)]
        holder = next(filter(None, (_request(line.text) for line in reversed(naming))), None)
        start = next((line.line for line in naming if _request(line.text) == holder), 0)
        own = [line for line in lines if holder and _request(line.text) == holder]
        found = {line for line in own + naming if line.line >= start}
        trail.update(sorted(found, key=_order)[-_MOST_LINES:])
    return tuple(sorted(trail, key=_order))


def _order(line: TrailLine) -> tuple[int, str]:
    return line.line, line.text


def _slots(text: str) -> set[int]:
    return {int(word) for group in _SLOTS.findall(text) for word in group.split(",")}


def _request(text: str) -> str | None:
    return match[1] if (match := _REQUEST.search(text)) else None

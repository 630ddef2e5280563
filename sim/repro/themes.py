"""The things that a log may mention and a run may do, so that the two can be compared."""

import re
from collections.abc import Iterable

from msgspec import Struct


class _Theme(Struct, frozen=True):
    words: str
    """A pattern for how logs and the names of an engine's functions put it."""
    steps: tuple[set[str], ...]
    """A step has the theme if its station, variant and new holders include one of these."""


_THEMES = {
    "a copy-on-write draw": _Theme(
        r"(?<![a-z])cow|copy.on.write|finalize_match", ({"copy-on-write"},)
    ),
    "a refusal": _Theme(r"refus|reject|exceed|(?<![a-z])gate", ({"refuse"},)),
    "the gate on uncached tokens": _Theme(r"(?<![a-z])gate|uncached", ({"gate"},)),
    "the budget check": _Theme(r"budget|no_token", ({"budget"},)),
    "the pipeline schedule": _Theme(r"exit=schedule|pipeline", ({"schedule"},)),
    "a donation": _Theme(r"donat|insert|cache_(?:un)?finished|caching_req", ({"donate"},)),
    "a running request's donation": _Theme(
        r"cache_unfinished|donate[^,]*, running|donate_running", ({"donate", "running"},)
    ),
    "a finished request's donation": _Theme(
        r"cache_finished|donate[^,]*, finished|donate_finished", ({"donate", "finished"},)
    ),
    "an alloc group": _Theme(r"group", ({"group"},)),
    "an eviction": _Theme(r"evict(?!able)", ({"evict"},)),
    "a retraction": _Theme(r"retract", ({"retract"},)),
    "an abort": _Theme(r"abort", ({"abort"},)),
    "a session": _Theme(r"session|\bclose\b", ({"session"}, {"close"})),
    "a flush": _Theme(r"flush", ({"flush"},)),
    "a drop": _Theme(r"(?<![a-z])drop|reclaim", ({"drop"},)),
}


def in_text(lines: Iterable[str]) -> list[str]:
    text = "\n".join(lines).lower()
    return [name for name, theme in _THEMES.items() if re.search(theme.words, text)]


def in_step(station: str | None, variant: Iterable[str], parties: Iterable[str] = ()) -> list[str]:
    facts = {station, *variant, *parties}
    return [name for name, theme in _THEMES.items() if any(each <= facts for each in theme.steps)]

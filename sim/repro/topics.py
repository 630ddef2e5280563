"""The things that a log may mention and a run may do, so that the two can be compared."""

import re
from collections.abc import Iterable

from msgspec import Struct


class _Topic(Struct, frozen=True):
    words: str
    """A pattern for how logs and the names of an engine's functions put it."""
    steps: tuple[set[str], ...]
    """A step has the topic if its station, variant and new holders include one of these."""


_TOPICS = {
    "a copy-on-write draw": _Topic(
        r"(?<![a-z])cow|copy.on.write|finalize_match", ({"copy-on-write"},)
    ),
    "a refusal": _Topic(r"refus|reject|exceed|(?<![a-z])gate", ({"refuse"},)),
    "the gate on uncached tokens": _Topic(r"(?<![a-z])gate|uncached", ({"gate"},)),
    "the budget check": _Topic(r"budget|no_token", ({"budget"},)),
    "the pipeline schedule": _Topic(r"exit=schedule|pipeline", ({"schedule"},)),
    "a donation": _Topic(r"donat|insert|cache_(?:un)?finished|caching_req", ({"donate"},)),
    "a running request's donation": _Topic(
        r"cache_unfinished|donate[^,]*, running|donate_running", ({"donate", "running"},)
    ),
    "a finished request's donation": _Topic(
        r"cache_finished|donate[^,]*, finished|donate_finished", ({"donate", "finished"},)
    ),
    "an alloc group": _Topic(r"group", ({"group"},)),
    "an eviction": _Topic(r"evict(?!able)", ({"evict"},)),
    "a retraction": _Topic(r"retract", ({"retract"},)),
    "an abort": _Topic(r"abort", ({"abort"},)),
    "a session": _Topic(r"session|\bclose\b", ({"session"}, {"close"})),
    "a flush": _Topic(r"flush", ({"flush"},)),
    "a drop": _Topic(r"(?<![a-z])drop|reclaim", ({"drop"},)),
}


def in_text(lines: Iterable[str]) -> list[str]:
    text = "\n".join(lines).lower()
    return [name for name, topic in _TOPICS.items() if re.search(topic.words, text)]


def in_step(station: str | None, variant: Iterable[str], parties: Iterable[str] = ()) -> list[str]:
    facts = {station, *variant, *parties}
    return [name for name, topic in _TOPICS.items() if any(each <= facts for each in topic.steps)]

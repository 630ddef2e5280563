"""Vector clocks: what is ordered before what, whichever happens to finish first."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from slotsim.backend.operations.waiting import Waitable


class Series:
    """Work that is done in order, such as a stream's operations."""

    completed_count = sys.maxsize
    """Work that takes no time is never waited for, though what it is behind may be."""


Clock = dict[Series, int]
"""For each series, how much of its work is ordered before some point."""


def merge(into: Clock, other: Clock) -> None:
    for stream, count in other.items():
        if into.get(stream, 0) < count:
            into[stream] = count


def has_passed(clock: Clock) -> bool:
    return all(stream.completed_count >= count for stream, count in clock.items())


@dataclass(eq=False)
class Actor:
    """Code on the host that runs by itself: a server's loop, or a thread."""

    server: str | None
    block: Callable[[Waitable], None]
    """Lets the others run, and returns once its argument has been done."""
    seen: Clock = field(default_factory=dict)
    """What it knows to be complete. That an operation merely is complete orders nothing."""
    implied: Clock = field(default_factory=dict)
    """What it has waited for in calls that block only on a GPU. These take no virtual time."""
    touches: Series = field(default_factory=Series)

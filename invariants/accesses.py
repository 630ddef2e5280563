"""What an operation reads and writes, and the record of two such accesses that race."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from slotsim.invariants.step import Site
from slotsim.scenarios.latencies import Lane


class Access(NamedTuple):
    """Some ids of a pool, or some entries of a table."""

    pool: str
    ids: Sequence[int]
    server: str | None = None
    """Whose they are, if not the server's that launched the operation."""
    contents: Sequence[int] | None = None
    """For each id, what is written or what must be read. Where two agree, they do not race."""
    may_change: bool = False
    """Of a read: a later write is no race, since the reader's result is then to be thrown away."""


class Space(NamedTuple):
    """How the ids of an access lead to those of the census, where they are not the same."""

    pool: str
    unit: int = 1
    """How many of them go to one id of that pool."""
    table: str = ""
    """If they are entries and not slots: the table, such as `the token table`."""


class Side(Struct, frozen=True, kw_only=True):
    """One of a race's two accesses."""

    action: Literal["read", "write"]
    lane: Lane | None
    """That of its operation. None for what the scheduler or a thread does itself."""
    by: str
    """In words, such as `a forward` or `the scheduler`."""
    stream: str | None
    """None on the host."""
    number: int | None
    """Which of its stream's operations it is, from 1."""
    step: int
    frames: tuple[Site, ...]
    """The engine's lines that asked for it, innermost first."""

    @property
    def stream_in_words(self) -> str | None:
        if self.stream is None or "stream" in self.stream:
            return self.stream
        return f"the {self.stream} stream"


class Race(Struct, frozen=True, kw_only=True):
    earlier: Side
    later: Side
    missing: str
    """The wait that would order them, in words."""
    last_wait: Site | None = None
    """Where the later one's stream last waited for the earlier one's, which did not cover it."""
    needs_sync_check: bool = False
    """A wait that the device makes by itself could order them, and this run could not see one."""

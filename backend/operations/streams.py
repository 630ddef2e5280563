"""Operations, the streams that run them in order, and the events that order one behind another.

Streams and events have the methods of `torch.cuda`'s, and the same meanings.
"""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from slotsim.backend.operations.order import has_passed, merge
from slotsim.backend.operations.waiting import Waitable
from slotsim.scenarios.latencies import Lane

if TYPE_CHECKING:
    from slotsim.backend.operations.lanes import Lanes
    from slotsim.backend.operations.order import Clock


class Access(NamedTuple):
    """Some ids of a pool, or some entries of a table."""

    pool: str
    ids: Sequence[int]
    server: str | None = None
    """Whose they are, if not the server's that launched the operation."""


class Event(Waitable):
    """A point in a stream's order. Until it is recorded, it is done and orders nothing."""

    is_certain = True

    @property
    def done(self) -> bool:
        return has_passed(self.clock)

    def record(self, stream: Stream | None = None) -> Event:
        """Move it behind all that the stream has been given. With none, to where the caller is."""
        self.clock = dict(self.lanes.actor.seen)
        if stream is not None:
            merge(self.clock, stream.clock)
        return self

    def synchronize(self) -> None:
        self.wait()


class Operation(Waitable):
    """A forward, a copy, a store call or a network write. `Stream.launch` makes one."""

    is_certain = True

    def __init__(
        self,
        stream: Stream,
        lane: Lane,
        effect: Callable[[], object] | None,
        reads: Iterable[Access],
        writes: Iterable[Access],
        token_count: int,
    ) -> None:
        super().__init__(stream.lanes)
        self.stream = stream
        self.lane = lane
        self.effect = effect
        self.token_count = token_count
        self.server = self.lanes.actor.server
        self.latency_ms = self.lanes.next_latency_ms(lane, token_count)
        self.behind = dict(stream.clock)
        """What must be complete before it starts."""
        self.number: int = self.behind.get(stream, 0) + 1
        self.clock = {**self.behind, stream: self.number}
        self._reads, self._writes = reads, writes

    @property
    def done(self) -> bool:
        return self.stream.completed_count >= self.number

    @functools.cached_property
    def reads(self) -> tuple[Access, ...]:
        return tuple(self._reads)

    @functools.cached_property
    def writes(self) -> tuple[Access, ...]:
        return tuple(self._writes)

    def happens_before(self, later: Operation | Event) -> bool:
        """Whether it is complete by then under any latencies, and not only under this run's."""
        return later is not self and later.clock.get(self.stream, 0) >= self.number


class Stream:
    def __init__(self, lanes: Lanes, name: str) -> None:
        self.lanes = lanes
        self.name = name
        self.clock: Clock = {}
        """What its next operation will be behind."""
        self.in_flight: deque[Operation] = deque()
        self.completed_count = 0

    def launch(
        self,
        lane: Lane,
        effect: Callable[[], object] | None = None,
        *,
        reads: Iterable[Access] = (),
        writes: Iterable[Access] = (),
        token_count: int = 0,
    ) -> Operation:
        """Queue an operation. `effect` is called as it completes, and does its reads and writes.

        The accesses are gone through only when asked for, so a generator costs next to nothing.
        """
        merge(self.clock, self.lanes.actor.seen)
        operation = Operation(self, lane, effect, reads, writes, token_count)
        self.clock[self] = operation.number
        self.lanes.submit(operation)
        return operation

    def record_event(self) -> Event:
        return Event(self.lanes).record(self)

    def wait_event(self, event: Event | Operation) -> None:
        """Put its later operations behind that point. The caller does not wait."""
        merge(self.clock, event.clock)

    def wait_stream(self, stream: Stream) -> None:
        merge(self.clock, stream.clock)

    def query(self) -> bool:
        return self.record_event().query()

    def synchronize(self) -> None:
        self.record_event().wait()

"""Operations, the streams that run them in order, and the events that order one behind another.

Streams and events have the methods of `torch.cuda`'s, and the same meanings.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from slotsim.backend.operations.order import Series, has_passed, merge
from slotsim.backend.operations.races import Stack, Work, stack_here
from slotsim.backend.operations.waiting import Waitable
from slotsim.invariants.accesses import Access
from slotsim.scenarios.latencies import Lane

if TYPE_CHECKING:
    from slotsim.backend.operations.lanes import Lanes
    from slotsim.backend.operations.order import Clock


class Event(Waitable):
    """A point in a stream's order. Until it is recorded, it is done and orders nothing."""

    is_certain = True
    stream: Stream | None = None
    """On which it was last recorded."""

    @property
    def done(self) -> bool:
        return has_passed(self.clock)

    def record(self, stream: Stream | None = None) -> Event:
        """Move it behind all that the stream has been given. With none, to where the caller is."""
        self.clock, self.stream = dict(self.lanes.actor.seen), stream
        if stream is not None:
            merge(self.clock, stream.clock)
        return self

    def synchronize(self) -> None:
        self.wait()


class Operation(Waitable):
    """A forward, a copy, a store call or a network write. `Stream.launch` makes one."""

    is_certain = True
    requests: tuple[str, ...] = ()
    """Whose it is, where its launch says so."""

    def __init__(
        self,
        stream: Stream,
        lane: Lane,
        effect: Callable[[], object] | None,
        reads: Iterable[Access],
        writes: Iterable[Access],
        token_count: int,
        latency_ms: float,
    ) -> None:
        super().__init__(stream.lanes)
        self.stream = stream
        self.lane = lane
        self.effect = effect
        self.token_count = token_count
        self.server = self.lanes.actor.server
        self.latency_ms = latency_ms
        self.started_ms: float | None = None
        self.behind = dict(stream.clock)
        """What must be complete before it starts."""
        self.number: int = self.behind.get(stream, 0) + 1
        self.clock = {**self.behind, stream: self.number}
        self.work = Work(self.lanes.actor, stream, stream, self.clock, lane, reads, writes)

    @property
    def done(self) -> bool:
        return self.stream.completed_count >= self.number

    @property
    def reads(self) -> tuple[Access, ...]:
        return self.work.reads

    @property
    def writes(self) -> tuple[Access, ...]:
        return self.work.writes

    def happens_before(self, later: Operation | Event) -> bool:
        """Whether it is complete by then under any latencies, and not only under this run's."""
        return later is not self and later.clock.get(self.stream, 0) >= self.number


class Stream(Series):
    def __init__(self, lanes: Lanes, name: str) -> None:
        self.lanes = lanes
        self.name = name
        self.clock: Clock = {}
        """What its next operation will be behind."""
        self.in_flight: deque[Operation] = deque()
        self.completed_count = 0
        self.last_waits: dict[Stream | None, Stack] = {}
        """Where it was last told to wait for each other stream."""
        self._touches, self._placed = Series(), Series()

    def launch(
        self,
        lane: Lane,
        effect: Callable[[], object] | None = None,
        *,
        reads: Iterable[Access] = (),
        writes: Iterable[Access] = (),
        token_count: int = 0,
        latency_ms: float | None = None,
        requests: tuple[str, ...] = (),
    ) -> Operation:
        """Queue an operation. `effect` is called as it completes, and does its reads and writes.

        The accesses are gone through only when asked for, so a generator costs next to nothing.
        `latency_ms` takes the place of the lane's next, as for the later parts of one transfer.
        """
        merge(self.clock, self.lanes.actor.seen)
        if latency_ms is None:
            latency_ms = self.lanes.next_latency_ms(lane, token_count)
        operation = Operation(self, lane, effect, reads, writes, token_count, latency_ms)
        operation.requests = requests
        self.clock[self] = operation.number
        self.lanes.races.see(operation.work)
        self.lanes.submit(operation)
        return operation

    def touch(
        self,
        *,
        reads: Iterable[Access] = (),
        writes: Iterable[Access] = (),
        lane: Lane | None = None,
    ) -> None:
        """Queue work that takes no time, such as a write of the token table.

        `lane` says that it is a part of an operation, and not the scheduler's own.
        """
        work = self._next(self._touches, reads, writes, lane)
        self.lanes.races.see(work)
        if lane is not None:
            self.lanes.on_touch(work)

    def place(self, reads: Iterable[Access], writes: Iterable[Access], lane: Lane | None) -> Work:
        """A touch in its place in the order. Show it to `lanes.races` once its ids are known."""
        return self._next(self._placed, reads, writes, lane)

    def _next(
        self, series: Series, reads: Iterable[Access], writes: Iterable[Access], lane: Lane | None
    ) -> Work:
        actor = self.lanes.actor
        merge(self.clock, actor.seen)
        self.clock[series] = self.clock.get(series, 0) + 1
        return Work(actor, self, series, dict(self.clock), lane, reads, writes)

    def record_event(self) -> Event:
        return Event(self.lanes).record(self)

    def wait_event(self, event: Event | Operation) -> None:
        """Put its later operations behind that point. The caller does not wait."""
        merge(self.clock, event.clock)
        self.last_waits[event.stream] = stack_here()

    def wait_stream(self, stream: Stream) -> None:
        merge(self.clock, stream.clock)
        self.last_waits[stream] = stack_here()

    def query(self) -> bool:
        return self.record_event().query()

    def synchronize(self) -> None:
        self.record_event().wait()

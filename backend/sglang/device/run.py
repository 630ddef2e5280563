"""One server's device: its lanes, its current stream, and the pools and tables that it watches."""

import contextvars
import functools
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, ClassVar

import greenlet
import torch

from slotsim.backend.operations import Access, Lanes, Operation, Stream, Waitable
from slotsim.backend.operations.order import Clock
from slotsim.backend.protocol import Await
from slotsim.backend.sglang import frames
from slotsim.backend.sglang.device.forwards import Forward
from slotsim.backend.sglang.device.regions import Indexed, Region
from slotsim.scenarios.latencies import Lane, Latencies

SELECTED: contextvars.ContextVar[Any] = contextvars.ContextVar("stream", default=None)
"""SGLang's current stream. As in CUDA, each loop and each thread has its own."""


class Device:
    newest: ClassVar["Device | None"] = None
    sees_implicit_waits: ClassVar[bool] = False

    def __init__(self, lanes: Lanes, *, is_cpu: bool = True) -> None:
        """Make it before the scheduler, which makes streams and threads as it is built."""
        self.lanes = lanes
        self.is_cpu = is_cpu
        self.is_watching = False
        """SGLang's loop is running, so what torch does is work on its current stream."""
        self.is_over = False
        """The runner has gone, and nothing would complete: work is done as it is launched."""
        self.forward: Forward | None = None
        """The one that the stand-in model is in."""
        self.unread: deque[Operation] = deque()
        """On a GPU: the forwards whose results have not been taken."""
        self._streams: dict[object, Stream] = {}
        self._regions: dict[tuple[int, int], dict[tuple[str, int], Region]] = {}
        """By the addresses at which their storage starts and ends."""
        self._effects: dict[Operation, Callable[[], object]] = {}
        Device.newest = self

    def stream(self, chosen: Any = None) -> Stream:
        """What stands behind one of SGLang's streams, or behind its current one."""
        chosen = chosen or SELECTED.get()
        key = chosen if chosen is not None and not chosen.is_default else self.lanes.actor.server
        if (stream := self._streams.get(key)) is None:
            name = chosen.name() if key is chosen is not None else "the default stream"
            stream = self._streams[key] = Stream(self.lanes, name)
        return stream

    def synchronize(self) -> None:
        for stream in list(self._streams.values()):
            self.wait(stream.record_event())

    def wait(self, awaited: Waitable) -> None:
        if not self.is_over:
            awaited.wait()

    def launch(
        self,
        lane: Lane,
        effect: Callable[[], object],
        *,
        reads: Iterable[Access] = (),
        writes: Iterable[Access] = (),
        token_count: int = 0,
        timed: bool = True,
    ) -> Operation:
        """An operation on the current stream. Its effect comes as it completes, or earlier if
        torch is about to do something that is ordered behind it."""

        def complete() -> None:
            if operation in self._effects:
                self.catch_up(operation.clock)

        self.end_stage()
        operation = self.stream().launch(
            lane,
            complete,
            reads=reads,
            writes=writes,
            token_count=token_count,
            latency_ms=None if timed else 0,
        )
        self._effects[operation] = effect
        if self.is_over:
            complete()
        return operation

    def catch_up(self, clock: Clock) -> None:
        """Bring about the effects of all that is ordered before this point, oldest first."""
        if not self._effects:
            return
        was_watching, self.is_watching = self.is_watching, False
        try:
            for operation in [each for each in self._effects if each.work.is_before(clock)]:
                self._effects.pop(operation)()
        finally:
            self.is_watching = was_watching

    def yet_to_write(self, pool: str) -> list[Sequence[int]]:
        """Ids that copies in flight will fill. What they hold now says nothing of a race."""
        return [each.ids for copy in self._effects for each in copy.writes if each.pool == pool]

    def end_stage(self) -> None:
        """The stream is about to wait or to mark a point. What a forward has done so far is
        on this side of that."""
        if self.forward is not None:
            self.forward.end_stage()

    def watch(self, name: str, tensor: torch.Tensor, *, by_cell: bool = False) -> None:
        storage = tensor.untyped_storage()
        span = storage.data_ptr(), storage.data_ptr() + storage.nbytes()
        region = Region(name, tensor, by_cell=by_cell)
        self._regions.setdefault(span, {}).setdefault((name, tensor.data_ptr()), region)

    def regions_of(self, tensor: torch.Tensor) -> Collection[Region]:
        address = tensor.data_ptr()
        for (start, end), regions in self._regions.items():
            if start <= address < end:
                return regions.values()
        return ()

    def accesses(self, tensor: torch.Tensor, index: Any) -> Sequence[Access]:
        """What is under `tensor[index]`, for any view of a pool or a table."""
        regions = self.regions_of(tensor)
        return [Access(region.name, Indexed(region, tensor, index)) for region in regions]


def current() -> Device:
    return Device.newest or _before_any_run()


@functools.cache
def _before_any_run() -> Device:
    """SGLang makes a few events as it is imported."""
    return Device(new_lanes(Latencies()))


def new_lanes(latencies: Latencies) -> Lanes:
    lanes = Lanes(latencies, pause=_pause)
    lanes.races.is_engine_file = frames.is_engine_file
    lanes.races.misses_implicit_waits = not Device.sees_implicit_waits
    return lanes


def _pause(awaited: Waitable) -> None:
    greenlet.getcurrent().parent.switch(Await(awaited))

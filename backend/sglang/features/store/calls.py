"""A call to the store as an operation: it blocks its thread for a while, and it may fail."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import ClassVar

import torch

from slotsim.backend.operations import Access, Operation, Stream
from slotsim.backend.sglang import device, frames
from slotsim.backend.sglang.features.store.threads import Thread
from slotsim.scenarios.events import Fail, StoreCall, on_host

Slots = Mapping[str, torch.Tensor]
"""Host slots, by SGLang's name for their pool."""


class StoreDown(frames.StandInError, OSError):
    """A real store raises when its server cannot be reached, or when its disk fails."""


class Calls:
    """One run's."""

    newest: ClassVar["Calls"]

    def __init__(self) -> None:
        self.reached: set[str] = set()
        self.pages: dict[tuple[str, str], torch.Tensor] = {}
        """What the store has, by pool and key. Two servers share it."""
        self.own_error: Exception | None = None
        """SGLang's threads log what a store raises and go on, which would hide a slip of ours."""
        self.filling: dict[Thread, Slots] = {}
        """The host slots that each thread's read is in flight to."""
        self.last_read: dict[object, Operation] = {}
        """For each prefetch, the newest read that has ended."""
        self._loop_stream = Stream(device.current().lanes, "the scheduler's store calls")
        Calls.newest = self

    def filling_here(self) -> dict[Thread, Slots]:
        return {each: self.filling[each] for each in Thread.of_server() if each in self.filling}

    @contextlib.contextmanager
    def make(self, call: StoreCall, slots: Slots, page_count: int) -> Iterator[int]:
        """Wait until the call is complete, and give how many of its pages it got to."""
        try:
            failure = self._take_failure(call, slots)
            is_slow = failure is not None and failure.how == "slow"
            self._wait(call, slots, failure.delay_ms if failure and is_slow else None)
            if failure is None or is_slow:
                yield page_count
            elif failure.how == "error":
                self.reached.add("store-error")
                raise StoreDown(f"the store's {call} failed, as the scenario asked")
            else:
                yield page_count // 2 if failure.how == "partial" else 0
        except Exception as error:
            if frames.raised_by_adapter(error):
                self.own_error = error
            raise

    def _take_failure(self, call: StoreCall, slots: Slots) -> Fail | None:
        return device.current().lanes.take_failure(
            lambda each: each.call == call and (call == "lookup" or each.pool in (None, *slots))
        )

    def _wait(self, call: StoreCall, slots: Slots, latency_ms: float | None) -> None:
        thread = Thread.running()
        accesses = [Access(on_host(pool), ids.tolist()) for pool, ids in slots.items()]
        operation = (thread.stream if thread else self._loop_stream).launch(
            "store",
            reads=accesses if call == "write" else (),
            writes=accesses if call == "read" else (),
            token_count=max(map(len, slots.values()), default=0),
            latency_ms=latency_ms,
        )
        if thread is None or call != "read":
            operation.wait()
            return
        self.filling[thread] = slots
        operation.wait()
        del self.filling[thread]
        self.last_read[thread.item] = operation

"""The two things to do about anything that is not done yet: ask, or wait."""

from __future__ import annotations

from typing import TYPE_CHECKING

from slotsim.backend.operations.order import Clock, merge

if TYPE_CHECKING:
    from slotsim.backend.operations.lanes import Lanes


class Waitable:
    is_certain = False
    """It will be done in time, whatever the engine does, so to wait for it is never a stall."""

    def __init__(self, lanes: Lanes) -> None:
        self.lanes = lanes
        self.clock: Clock = {}
        """What is complete by the time that this is done."""

    @property
    def done(self) -> bool:
        """For the simulator and the census. The engine asks with `query`."""
        raise NotImplementedError

    def query(self) -> bool:
        """Whether it is done. If so, all that the caller does next is ordered behind it."""
        if not self.done:
            return False
        merge(self.lanes.actor.seen, self.clock)
        return True

    def wait(self, timeout_ms: float | None = None) -> bool:
        """Block until it is done or the time is up, and say whether it is done."""
        until = self if timeout_ms is None or self.done else _Timed(self, timeout_ms)
        while not until.done:  # Another thread may have taken the item that woke this one.
            self.lanes.actor.block(until)
        return self.query()


class Timer(Waitable):
    """Done after some virtual time. To wait for one is to sleep."""

    is_certain = True

    def __init__(self, lanes: Lanes, duration_ms: float) -> None:
        super().__init__(lanes)
        self._timeout = lanes.after(duration_ms, lanes.notify)

    @property
    def done(self) -> bool:
        return self._timeout.processed


class _Timed(Timer):
    def __init__(self, awaited: Waitable, timeout_ms: float) -> None:
        super().__init__(awaited.lanes, timeout_ms)
        self._awaited = awaited

    @property
    def done(self) -> bool:
        return self._awaited.done or super().done

"""`threading`'s events and conditions, on the virtual clock."""

import math
from collections.abc import Callable

from slotsim.backend import operations
from slotsim.backend.sglang import device


class Event(operations.Flag):
    def __init__(self) -> None:
        super().__init__(device.current().lanes)

    def is_set(self) -> bool:
        return self.done

    def wait(self, timeout: float | None = None) -> bool:
        return super().wait(None if timeout is None else 1000 * timeout)


class Condition:
    """It needs no lock, since a thread runs until it blocks."""

    def __init__(self, lock: object = None) -> None:
        self._waiting: list[Event] = []
        self._notified = Event()
        """Through the real one's lock, a thread that wakes knows what all who notified did."""

    def acquire(self, *_: object, **__: object) -> bool:
        return True

    def release(self, *_: object) -> None:
        return

    __enter__, __exit__ = acquire, release

    def notify(self, n: int = 1) -> None:
        self._notified.set()
        woken, self._waiting = self._waiting[:n], self._waiting[n:]
        for turn in woken:
            turn.set()

    def notify_all(self) -> None:
        self.notify(len(self._waiting))

    def wait(self, timeout: float | None = None) -> bool:
        self._waiting.append(turn := Event())
        if turn.wait(timeout):
            return self._notified.query()
        self._waiting.remove(turn)
        return False

    def wait_for(self, predicate: Callable[[], object], timeout: float | None = None) -> object:
        clock = self._notified.lanes.env
        end_ms = math.inf if timeout is None else clock.now + 1000 * timeout
        while not (result := predicate()):
            if not self.wait(None if timeout is None else max(end_ms - clock.now, 0) / 1000):
                return predicate()
        return result

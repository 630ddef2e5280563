"""An engine's threads, as greenlets on the virtual clock, and what they block on.

A thread runs only while every server's loop is paused, and goes on until it blocks. Of those that
can go on at one moment, the one that blocked first runs first. A queue, a flag and a join pass on
what one side knows to be complete, so the other is ordered behind it too.
"""

import contextlib
import queue
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

import greenlet

from slotsim.backend.operations.lanes import Lanes
from slotsim.backend.operations.order import Actor, Clock, merge
from slotsim.backend.operations.waiting import Timer, Waitable
from slotsim.errors import SlotsimError

Item = TypeVar("Item")

_TRIES_TO_END = 10
"""A thread that is being ended may block again, in a `finally` or after a bare `except`."""


class Thread(Waitable):
    """It starts when its maker next pauses, and is done when `target` returns."""

    def __init__(
        self, lanes: Lanes, target: Callable[[], object], *, server: str | None = None
    ) -> None:
        super().__init__(lanes)
        self.clock = dict(lanes.actor.seen)
        self._actor = Actor(server or lanes.actor.server, self._block, self.clock)
        self._body = greenlet.greenlet(target)
        lanes.threads.append(self)
        self._resume_after(Timer(lanes, 0))

    @property
    def done(self) -> bool:
        return bool(self._body.dead)

    @property
    def can_run(self) -> bool:
        return not self.done and (not self._body or self._awaited.done)

    def join(self, timeout_ms: float | None = None) -> bool:
        return self.wait(timeout_ms)

    def end(self) -> None:
        """Unwind it. The run is over, so what it raises on the way out is no finding."""
        for _ in range(_TRIES_TO_END):
            if not self.done:
                self._enter()
                with contextlib.suppress(Exception):
                    self._body.throw()

    def _block(self, awaited: Waitable) -> None:
        self._resume_after(awaited)
        self._body.parent.switch()

    def _resume_after(self, awaited: Waitable) -> None:
        self._awaited = awaited
        self.lanes.when(awaited).callbacks.append(self._resume)

    def _resume(self, _: object) -> None:
        self._enter()
        try:
            self._body.switch()
        except SlotsimError:
            raise
        except SystemExit:
            pass  # As in Python, this ends only the thread.
        except Exception as error:
            self.lanes.on_crash(self._actor.server, self.lanes.explain(error))
        if self.done:
            self.lanes.threads.remove(self)
        self.lanes.notify()

    def _enter(self) -> None:
        self._body.parent = greenlet.getcurrent()
        self.lanes.actor = self._actor
        self.lanes.on_switch(self._actor.server)


class Flag(Waitable):
    """What `threading` calls an event. It is done while it is set."""

    _is_set = False

    @property
    def done(self) -> bool:
        return self._is_set

    def set(self) -> None:
        self._is_set = True
        merge(self.clock, self.lanes.actor.seen)

    def clear(self) -> None:
        self._is_set = False


class Queue(Waitable, Generic[Item]):
    """First in, first out, with no limit. It is done while it has an item."""

    def __init__(self, lanes: Lanes) -> None:
        super().__init__(lanes)
        self._entries: deque[tuple[Item, Clock]] = deque()

    @property
    def done(self) -> bool:
        return bool(self._entries)

    @property
    def items(self) -> list[Item]:
        """For the census."""
        return [item for item, _ in self._entries]

    def __len__(self) -> int:
        return len(self._entries)

    def clear(self) -> None:
        self._entries.clear()

    def put(self, item: Item) -> None:
        self._entries.append((item, dict(self.lanes.actor.seen)))

    def get(self, timeout_ms: float | None = None) -> Item:
        """Block for an item, and raise `queue.Empty` if the time is up first."""
        if not self.wait(timeout_ms):
            raise queue.Empty
        item, seen = self._entries.popleft()
        merge(self.lanes.actor.seen, seen)
        return item

"""What SGLang's cache controller takes from `threading` and `queue`, on the virtual clock."""

import functools
import queue
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

import greenlet

from slotsim.backend import operations
from slotsim.backend.sglang import device, signals


class Event(signals.Event):
    of_run: ClassVar["list[Event]"] = []

    def __init__(self) -> None:
        super().__init__()
        Event.of_run.append(self)

    def is_set(self) -> bool:
        return self.query()


class Thread:
    of_run: ClassVar["list[Thread]"] = []

    def __init__(
        self,
        target: Callable[..., object],
        args: Iterable[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        name: str | None = None,
        daemon: bool | None = None,
    ) -> None:
        self.name = name or target.__name__
        self._device = device.current()
        self.ident: int | None = None
        self.item: Any = None
        """What it last took from a queue, until it asks for the next."""
        self.stream = operations.Stream(device.current().lanes, f"thread {self.name}")
        """For its store calls. Each blocks it, so they run one after another."""
        self._target = functools.partial(target, *args, **(kwargs or {}))
        self._body: greenlet.greenlet | None = None
        self._thread: operations.Thread | None = None
        self._is_called_off = False

    @staticmethod
    def of_server() -> "list[Thread]":
        """Those of the server whose turn it is."""
        return [thread for thread in Thread.of_run if thread._device is device.current()]

    @staticmethod
    def running() -> "Thread | None":
        """None in the scheduler's loop."""
        body = greenlet.getcurrent()
        return next((thread for thread in Thread.of_run if thread._body is body), None)

    def start(self) -> None:
        self._thread = operations.Thread(self.stream.lanes, self._run)
        Thread.of_run.append(self)
        self.ident = len(Thread.of_run)

    def is_alive(self) -> bool:
        return self._thread is not None and not (self._is_called_off or self._thread.query())

    def join(self, timeout: float | None = None) -> None:
        if self._thread is None:
            raise RuntimeError("cannot join thread before it is started")
        if self._body is None and any(event.done for event in Event.of_run):
            # It would only see that it is to stop. 0.5.18 joins such ones before the clock runs.
            self._is_called_off = True
        else:
            self._thread.join(None if timeout is None else 1000 * timeout)

    def _run(self) -> None:
        self._body = greenlet.getcurrent()
        try:
            if not self._is_called_off:
                self._target()
        finally:
            Thread.of_run.remove(self)


class Queue:
    def __init__(self) -> None:
        self.queue = operations.Queue[Any](device.current().lanes)

    def __class_getitem__(cls, _: object) -> "type[Queue]":
        return cls

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        self.queue.put(item)

    put_nowait = put

    def qsize(self) -> int:
        return len(self.queue)

    def empty(self) -> bool:
        return not self.queue.done

    def get_nowait(self) -> Any:
        return self.get(block=False)

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        if not block and self.empty():
            raise queue.Empty
        if (thread := Thread.running()) is None:
            return self.queue.get(None if timeout is None else 1000 * timeout)
        thread.item = None
        try:
            if timeout is not None:
                _ItemOrStop(self.queue).wait()
            thread.item = self.queue.get(None if timeout is None else 1000 * timeout)
        except greenlet.GreenletExit:
            # The run is over. SGLang would log any other way out of its loop as a thread's death.
            for event in Event.of_run:
                event.set()
            raise queue.Empty from None
        return thread.item


class _ItemOrStop(operations.Waitable):
    """A thread's timeout only lets it look at its stop event. Until one is set, the timeout need
    not run, and an idle virtual hour costs nothing."""

    def __init__(self, items: operations.Queue[Any]) -> None:
        super().__init__(items.lanes)
        self._items = items

    @property
    def done(self) -> bool:
        return self._items.done or any(event.done for event in Event.of_run)


class LeaseDepths:
    """How many leases each thread has on a unified host pool's layout, as across a store call.

    SGLang keeps that in a `threading.local`, which all greenlets would share.
    """

    def __init__(self) -> None:
        self._depths: dict[Thread | None, int] = {}

    @property
    def depth(self) -> int:
        return self._depths.get(Thread.running(), 0)

    @depth.setter
    def depth(self, count: int) -> None:
        self._depths[Thread.running()] = count


class Threading:
    """Takes the place of the module. A lock stays real, since no thread blocks while it has one."""

    Thread, Event = Thread, Event

    def __getattr__(self, name: str) -> Any:
        return getattr(threading, name)


class BackingThreading(Threading):
    """For a unified host pool. The scheduler waits while it has the pool's lock, which blocks no
    greenlet, since it is an `RLock` and they are all one thread to it."""

    Condition = signals.Condition


def restart() -> None:
    Thread.of_run, Event.of_run = [], []

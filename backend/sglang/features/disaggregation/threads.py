"""What the connection code takes from `threading`, `concurrent` and `time`, on the virtual clock.

A server's threads and its loop talk through shared variables, which they poll. So they are taken
to know the same: what one of them has waited for is ordered before all that any does next.
"""

import concurrent.futures
import contextvars
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from slotsim.backend import operations
from slotsim.backend.sglang import device
from slotsim.backend.sglang.clock import CLOCK

_LONGEST_NAP_MS = 256


class Over:
    """A module with some of its names replaced."""

    def __init__(self, real: object, **names: object) -> None:
        vars(self).update(names, _real=real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


class Thread:
    def __init__(
        self,
        target: Callable[..., object],
        args: Iterable[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        name: str | None = None,
        daemon: bool | None = None,
    ) -> None:
        self._target = functools.partial(target, *args, **(kwargs or {}))

    def start(self) -> None:
        lanes = device.current().lanes
        known = lanes.actor.seen

        def run() -> None:
            lanes.actor.seen = known
            self._target()

        self._thread = operations.Thread(lanes, run)

    def is_alive(self) -> bool:
        return not self._thread.done

    def join(self, timeout: float | None = None) -> None:
        self._thread.join(None if timeout is None else 1000 * timeout)


class Future(concurrent.futures.Future[Any]):
    """The real one would block the process, in which its job has yet to run."""

    thread: Thread

    def result(self, timeout: float | None = None) -> Any:
        self.thread.join(timeout)
        return super().result(0)


def as_completed(futures: Iterable[Future], timeout: float | None = None) -> Iterator[Future]:
    for future in futures:
        future.thread.join(timeout)
        yield future


class Executor:
    """Each job has a thread of its own."""

    def __init__(self, *_: object, **__: object) -> None:
        return

    def submit(self, job: Callable[..., object], /, *arguments: Any, **keywords: Any) -> Future:
        future, context = Future(), contextvars.copy_context()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(context.run(job, *arguments, **keywords))
                except Exception as error:
                    future.set_exception(error)

        future.thread = Thread(run)
        future.thread.start()
        return future


class Time:
    """A sleep here waits for another thread, so it lets that run.

    Prefill polls ten times in a millisecond, for seconds. A sleep may always take longer than was
    asked, so each one that follows another at once is twice as long.
    """

    def __init__(self) -> None:
        self._last: operations.Timer | None = None
        self._woke_ms = self._nap_ms = 0.0

    def sleep(self, seconds: float) -> None:
        gpu = device.current()
        lanes = gpu.lanes
        goes_on = self._last and self._last.lanes is lanes and self._woke_ms == lanes.env.now
        doubled = min(2 * self._nap_ms, _LONGEST_NAP_MS) if goes_on else 0.125
        self._nap_ms = max(1000 * seconds, doubled)
        self._last = operations.Timer(lanes, self._nap_ms)
        gpu.wait(self._last)
        self._woke_ms = lanes.env.now

    def __getattr__(self, name: str) -> Any:
        return getattr(CLOCK, name)

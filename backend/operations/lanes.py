"""One run's virtual clock, and all that is in flight on it."""

from __future__ import annotations

import itertools
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import simpy

from slotsim.backend.operations.order import Actor, has_passed
from slotsim.backend.operations.races import Races, Work
from slotsim.backend.sites import crash_at, site_at
from slotsim.errors import SlotsimError, suggest
from slotsim.invariants.accesses import Access
from slotsim.invariants.step import Crash
from slotsim.scenarios.events import Fail
from slotsim.scenarios.latencies import Lane, Latencies

if TYPE_CHECKING:
    from slotsim.backend.operations.streams import Operation, Stream
    from slotsim.backend.operations.threads import Thread
    from slotsim.backend.operations.waiting import Waitable

USUAL_MS: dict[Lane, float] = {"forward": 4, "load": 2, "write": 2, "store": 8, "wire": 4}
TOKEN_MS = 1 / 16
"""What a token adds to the usual time. It is a power of two, so sums are exact on any machine."""


def _crash_of(error: BaseException) -> Crash:
    sites = [
        site_at(frame.f_code, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if Path(frame.f_code.co_filename).parent != Path(__file__).parent
    ]
    return crash_at(error, sites)


def _cannot_pause(_: Waitable) -> None:
    raise SlotsimError(
        "the backend's loop made a call that blocks. Have step() give Await(...) in its place, "
        "or give Lanes a `pause`."
    )


class Lanes:
    """A backend makes one for its run, and shows it to the runner as its `lanes`.

    `pause` is for a loop that blocks deep in an engine's code: it must make `step()` give an
    `Await` of its argument, and return at the next `step()`. `explain` describes an exception
    that ends a thread, and raises SlotsimError if that is the adapter's own.
    """

    def __init__(
        self,
        latencies: Latencies,
        *,
        pause: Callable[[Waitable], None] = _cannot_pause,
        explain: Callable[[BaseException], Crash] = _crash_of,
    ) -> None:
        self.env = simpy.Environment()
        self.pause = pause
        self.explain = explain
        self.actor = Actor(None, _cannot_pause)
        """Whose code is running."""
        self.threads: list[Thread] = []
        self.races = Races()
        self.failures: list[Fail] = []
        """The `fail` events that wait for their calls. One that is left is reported as skipped."""
        self.on_switch: Callable[[str | None], None] = lambda _: None
        """Told the server of each thread that is about to run, for an engine with globals."""
        # The runner listens at these four.
        self.on_launch: list[Callable[[Operation], None]] = []
        self.on_touch: Callable[[Work], None] = lambda _: None
        """Told of each touch that is a part of an operation."""
        self.on_complete: Callable[[Operation], None] = lambda _: None
        self.on_crash: Callable[[str | None, Crash], None] = lambda *_: None
        self._latencies: dict[Lane, Iterator[float]] = {
            lane: itertools.cycle(given if isinstance(given, tuple) else (given,))
            for lane, given in latencies.given().items()
        }
        self._has_started: dict[Stream, bool] = {}
        """The streams with operations in flight, and whether the first of those has started."""
        self._waiters: list[tuple[Waitable, simpy.Event]] = []

    @property
    def in_flight(self) -> list[Operation]:
        return [operation for stream in self._has_started for operation in stream.in_flight]

    @property
    def is_busy(self) -> bool:
        """Whether something is yet to happen. A thread that sleeps or blocks does not count."""
        return bool(self._has_started) or any(thread.can_run for thread in self.threads)

    def take_failure(self, applies: Callable[[Fail], bool]) -> Fail | None:
        """The oldest that is meant for the call that is being made."""
        failure = next(filter(applies, self.failures), None)
        if failure is not None:
            self.failures.remove(failure)
        return failure

    def next_latency_ms(self, lane: Lane, token_count: int) -> float:
        if lane not in USUAL_MS:
            advice = suggest(str(lane), get_args(Lane))
            raise SlotsimError(f"the backend launched on {lane!r}, which is no lane. {advice}")
        given = self._latencies.get(lane)
        return USUAL_MS[lane] + token_count * TOKEN_MS if given is None else next(given)

    def submit(self, operation: Operation) -> None:
        operation.stream.in_flight.append(operation)
        self._has_started.setdefault(operation.stream, False)
        self._start_those_ready()
        for listener in self.on_launch:
            listener(operation)

    def touch(self, *, reads: Iterable[Access] = (), writes: Iterable[Access] = ()) -> None:
        """The loop or the thread that calls this reads or writes these now, on the host."""
        actor = self.actor
        actor.seen[actor.touches] = actor.seen.get(actor.touches, 0) + 1
        self.races.see(Work(actor, None, actor.touches, dict(actor.seen), None, reads, writes))

    def after(self, duration_ms: float, call: Callable[[], None]) -> simpy.Event:
        timeout = self.env.timeout(duration_ms)
        timeout.callbacks.append(lambda _: call())
        return timeout

    def when(self, awaited: Waitable) -> simpy.Event:
        """Fires once it is done. Its caller is pausing, so others may now see what that did."""
        event = self.env.event()
        self._waiters.append((awaited, event))
        self.notify()
        return event

    def notify(self) -> None:
        """Wake those whose wait is over, in the order in which they began it."""
        waiters, self._waiters = self._waiters, []
        for awaited, event in waiters:
            if awaited.done:
                event.succeed()
            else:
                self._waiters.append((awaited, event))

    def close(self) -> None:
        for thread in self.threads[:]:
            thread.end()
        self.actor = Actor(None, _cannot_pause)

    def _start_those_ready(self) -> None:
        for stream, has_started in self._has_started.items():
            first = stream.in_flight[0]
            if not has_started and has_passed(first.behind):
                self._has_started[stream], first.started_ms = True, self.env.now
                self.env.timeout(first.latency_ms, first).callbacks.append(self._complete)

    def _complete(self, timeout: simpy.Event) -> None:
        operation: Operation = timeout.value  # type: ignore[assignment]
        stream = operation.stream
        if operation.effect is not None:
            # Whoever hears of it from its effect, as through a queue, is ordered behind it.
            self.actor = Actor(operation.server, _cannot_pause, dict(operation.clock))
            operation.effect()
        stream.in_flight.popleft()
        stream.completed_count += 1
        if stream.in_flight:
            self._has_started[stream] = False
        else:
            del self._has_started[stream]
        self._start_those_ready()
        self.on_complete(operation)
        self.notify()

"""How far a search may go, and the clock that it is held to."""

import contextlib
import math
import time
from collections.abc import Iterator

from slotsim.sim.search.plan import DEFAULT_SECONDS, Plan


class Budget:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        is_open = plan.time_s is None and plan.runs is None
        self._time_s = DEFAULT_SECONDS if is_open else plan.time_s
        self._spare_s = self._time_s or math.inf
        self._started = time.monotonic()
        self.ends_at_a_finding = not plan.keep_going

    def start(self) -> None:
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        """The time that has counted so far."""
        return time.monotonic() - self._started

    @property
    def is_out_of_time(self) -> bool:
        return self._time_s is not None and self.seconds >= self._time_s

    def number_of(self, run: int) -> int:
        """A shard's run, as numbered in the whole campaign."""
        return self._plan.number_of(run)

    def allows(self, run: int) -> bool:
        return self._plan.runs is None or self.number_of(run) < self._plan.runs

    @contextlib.contextmanager
    def judging(self) -> Iterator[None]:
        """Judging is not searching, but a change that fails every run must not go on for ever.

        So only as long again as the budget goes uncounted.
        """
        before = time.monotonic()
        yield
        judged_s = min(time.monotonic() - before, self._spare_s)
        self._started += judged_s
        self._spare_s -= judged_s

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """For work that has a bound of its own."""
        before = time.monotonic()
        yield
        self._started += time.monotonic() - before

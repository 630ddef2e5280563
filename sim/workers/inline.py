"""Workers that are this process, for an engine that is already loaded in it."""

import itertools
from collections.abc import Callable
from typing import Any

from slotsim.backend.protocol import Engine, Target
from slotsim.sim.workers.protocol import Job


class InlineWorkers:
    """A job runs when its result is asked for. Watching for a hang is left to `before_job`."""

    count = 1

    def __init__(
        self, target: Target, engine: Engine, before_job: Callable[[], None] = lambda: None
    ) -> None:
        self.target, self.features = target, engine.features
        self._engine, self._before_job = engine, before_job
        self._tickets = itertools.count()
        self._jobs: dict[int, Job[Any]] = {}

    def submit(self, job: Job[Any], *, urgent: bool = False) -> int:
        ticket = next(self._tickets)
        self._jobs[ticket] = job
        return ticket

    def result(self, ticket: int) -> Any:
        self._before_job()
        return self._jobs.pop(ticket).work(self._engine)

    def cancel(self, ticket: int) -> None:
        self._jobs.pop(ticket, None)

    def close(self) -> None:
        self._jobs.clear()

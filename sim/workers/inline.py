"""Workers that do nothing until they are asked, such as this process with an engine loaded."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

from slotsim.backend.protocol import Engine, Features, Target
from slotsim.sim.workers.protocol import Job
from slotsim.sim.workers.watchdog import under_watch


class OneAtATime:
    """A job is given to `run` when its result is asked for."""

    count = 1

    def __init__(self, target: Target, features: Features, run: Callable[[Job[Any]], Any]) -> None:
        self.target, self.features, self._run = target, features, run
        self._tickets = itertools.count()
        self._jobs: dict[int, Job[Any]] = {}

    def submit(self, job: Job[Any], *, urgent: bool = False) -> int:
        ticket = next(self._tickets)
        self._jobs[ticket] = job
        return ticket

    def result(self, ticket: int) -> Any:
        return self._run(self._jobs.pop(ticket))

    def cancel(self, ticket: int) -> None:
        self._jobs.pop(ticket, None)

    def close(self) -> None:
        self._jobs.clear()


class InlineWorkers(OneAtATime):
    """A job runs in the caller's thread."""

    def __init__(
        self, target: Target, engine: Engine, before_job: Callable[[], None] = lambda: None
    ) -> None:
        def run(job: Job[Any]) -> Any:
            before_job()
            return under_watch(functools.partial(job.work, engine), job.limit_s)

        super().__init__(target, engine.features, run)

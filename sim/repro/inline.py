"""Workers that are this process. A search for each fault would otherwise start a dozen hosts."""

import itertools
from typing import Any

from slotsim.backend import targets
from slotsim.backend.protocol import Target
from slotsim.sim.workers.protocol import Job


class InlineWorkers:
    """Only for the built-in engine, which neither hangs nor patches its process."""

    count = 1

    def __init__(self, target: Target) -> None:
        self.target = target
        self._engine = targets.load(target)
        self.features = self._engine.features
        self._tickets = itertools.count()
        self._jobs: dict[int, Job[Any]] = {}

    def submit(self, job: Job[Any], *, urgent: bool = False) -> int:
        ticket = next(self._tickets)
        self._jobs[ticket] = job
        return ticket

    def result(self, ticket: int) -> Any:
        return self._jobs.pop(ticket).work(self._engine)

    def cancel(self, ticket: int) -> None:
        self._jobs.pop(ticket, None)

    def close(self) -> None:
        self._jobs.clear()

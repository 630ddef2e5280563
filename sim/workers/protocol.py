"""The interface that local processes and a Ray cluster share."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, Literal, Protocol, TypeVar

from msgspec import Struct

from slotsim.backend.protocol import Engine, Features, Target
from slotsim.invariants.step import Site

Value = TypeVar("Value")


class Job(Struct, Generic[Value], frozen=True):
    work: Callable[[Engine], Value]
    """Something that pickles: a module's function, or a `functools.partial` of one."""
    timeout_s: float


class Lost(Struct, frozen=True):
    """The job's process hung or died."""

    reason: Literal["hung", "died"]
    frames: tuple[Site, ...] = ()
    """Where it was then, outermost first, if it could say."""


class Workers(Protocol):
    @property
    def target(self) -> Target: ...

    @property
    def features(self) -> Features: ...

    @property
    def count(self) -> int:
        """How many jobs can run at once."""

    def submit(self, job: Job[Any], *, urgent: bool = False) -> int:
        """Queue a job, with `urgent` ahead of the others, and give its ticket."""

    def result(self, ticket: int) -> Any:
        """Wait for the job's value, or `Lost`. A SlotsimError in the job is raised here."""

    def cancel(self, ticket: int) -> None:
        """Forget a job whose result is no longer wanted."""

    def close(self) -> None: ...


def call(workers: Workers, job: Job[Value]) -> Value | Lost:
    """Run one job next, and wait for it."""
    value: Value | Lost = workers.result(workers.submit(job, urgent=True))
    if isinstance(value, Lost) and value.reason == "died":
        value = workers.result(workers.submit(job, urgent=True))
    return value


def in_order(workers: Workers, jobs: Iterable[Job[Value]]) -> Iterator[Value | Lost]:
    """The jobs' results in the jobs' order, with all workers kept busy."""
    tickets = deque(workers.submit(job) for job in jobs)
    try:
        while tickets:
            yield workers.result(tickets.popleft())
    finally:
        for ticket in tickets:
            workers.cancel(ticket)

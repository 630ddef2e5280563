"""The interface that all workers share, and when a lost job is run again."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, Literal, Protocol, TypeVar

from msgspec import Struct

from slotsim.backend.protocol import Engine, Features, Target
from slotsim.invariants.step import Site

Value = TypeVar("Value")
Reason = Literal["hung", "died"]


class Job(Struct, Generic[Value], frozen=True):
    work: Callable[[Engine], Value]
    """Something that pickles: a module's function, or a `functools.partial` of one."""
    limit_s: float
    """How long it may go without a heartbeat."""
    warm_up: Callable[[], None] | None = None
    """Only for work that changes its process for good, which then gets one to itself. The host
    calls this before the fork, to do once what each such process would otherwise do again."""


class Lost(Struct, frozen=True):
    """The job's process hung or died."""

    reason: Reason
    frames: tuple[Site, ...] = ()
    """Where it was then, outermost first, if it could say."""
    notes: tuple[Any, ...] = ()
    """What it had left with `pulse.tell`."""
    exit_code: int | None = None
    """Of a death, if it is known. A signal's is negative."""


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
        """Wait for the job's value, or an unconfirmed `Lost`. Its SlotsimError is raised here."""

    def cancel(self, ticket: int) -> None:
        """Forget a job whose result is no longer wanted."""

    def close(self) -> None: ...


def confirmed(value: Value | Lost, again: Callable[[], Value | Lost]) -> Value | Lost:
    """The one rule of retries: a hang or a death counts only when it has happened twice.

    The first may have been the machine's doing, as when it kills a process for want of memory.
    """
    reasons = set()
    while isinstance(value, Lost) and value.reason not in reasons:
        reasons.add(value.reason)
        value = again()
    return value


def once(workers: Workers, job: Job[Value]) -> Value | Lost:
    """Run one job next, and wait for it. A loss has yet to be confirmed."""
    value: Value | Lost = workers.result(workers.submit(job, urgent=True))
    return value


def call(workers: Workers, job: Job[Value], *, lost: Lost | None = None) -> Value | Lost:
    """Run one job next, and wait for it. `lost` is an earlier loss of the same work."""
    return confirmed(lost or once(workers, job), lambda: once(workers, job))


def in_order(workers: Workers, jobs: Iterable[Job[Value]]) -> Iterator[Value | Lost]:
    """The jobs' results in the jobs' order, with all workers kept busy."""
    pending = deque((workers.submit(job), job) for job in jobs)
    try:
        while pending:
            ticket, job = pending.popleft()
            value = workers.result(ticket)
            yield call(workers, job, lost=value) if isinstance(value, Lost) else value
    finally:
        for ticket, _ in pending:
            workers.cancel(ticket)

"""The supervisor: give jobs to processes on this machine, and see each answer, die or hang."""

import contextlib
import functools
import itertools
from collections import deque
from collections.abc import Callable
from multiprocessing.connection import wait
from typing import Any, NamedTuple, Self

from slotsim.backend.protocol import Target
from slotsim.backend.registry import record_of
from slotsim.backend.releases import locate
from slotsim.errors import SlotsimError
from slotsim.sim.workers.processes import Host, Worker
from slotsim.sim.workers.protocol import Job, Lost, confirmed
from slotsim.sim.workers.pulse import LOOK_S, Patience


class _Running(NamedTuple):
    job: Job[Any]
    worker: Worker
    patience: Patience


class LocalWorkers:
    """Up to `count` processes, each with the target's engine imported."""

    def __init__(self, target: Target, count: int = 1, *, wait: bool = True) -> None:
        """Without `wait`, the import goes on meanwhile, and `wait()` has to come before any job."""
        # Fetch here, where Ctrl-C reaches the download.
        locate(record_of(target), target.engine)
        self.target = target
        self.count = count
        self._tickets = itertools.count()
        self._queue: deque[tuple[int, Job[Any]]] = deque()
        self._running: dict[int, _Running] = {}
        self._results: dict[int, Any] = {}
        self._idle: list[Worker] = []
        self._host: Host | None = Host(target)
        if wait:
            self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait(self) -> None:
        """Until the engine is imported."""
        try:
            self._idle.append(self._fork())
        except BaseException:
            self.close()
            raise
        self.features = self._idle[-1].features

    def submit(self, job: Job[Any], *, urgent: bool = False) -> int:
        ticket = next(self._tickets)
        (self._queue.appendleft if urgent else self._queue.append)((ticket, job))
        self._dispatch()
        return ticket

    def result(self, ticket: int) -> Any:
        while ticket not in self._results:
            self._dispatch()
            self._collect()
        self._dispatch()
        value = self._results.pop(ticket)
        if isinstance(value, SlotsimError):
            raise value
        return value

    def cancel(self, ticket: int) -> None:
        self._results.pop(ticket, None)
        self._queue = deque(entry for entry in self._queue if entry[0] != ticket)
        if running := self._running.pop(ticket, None):
            running.worker.kill()

    def close(self) -> None:
        for worker in (*self._idle, *(each.worker for each in self._running.values())):
            worker.connection.close()
        self._idle, self._running = [], {}
        self._close_host()

    def _close_host(self) -> None:
        if self._host is not None:
            self._host.close()
            self._host = None

    def _fork(self, warm_up: Callable[[], None] | None = None) -> Worker:
        attempt = functools.partial(self._try_to_fork, warm_up)
        worker = confirmed(attempt(), attempt)
        if isinstance(worker, Lost):
            raise SlotsimError(
                f"the process that imports the {self.target.backend} engine {worker.reason}."
            )
        return worker

    def _try_to_fork(self, warm_up: Callable[[], None] | None) -> Worker | Lost:
        self._host = self._host or Host(self.target)
        worker = self._host.fork(warm_up)
        if isinstance(worker, Lost):
            self._close_host()
        return worker

    def _worker_for(self, job: Job[Any]) -> Worker:
        """One that died while it was idle must not be held against the next job."""
        while self._idle and job.warm_up is None:
            worker = self._idle.pop()
            if not worker.connection.poll():  # An idle worker sends nothing, so that is its end.
                return worker
            worker.kill()
        return self._fork(job.warm_up)

    def _dispatch(self) -> None:
        while self._queue and len(self._running) < self.count:
            ticket, job = self._queue.popleft()
            try:
                worker = self._worker_for(job)
            except SlotsimError as error:
                self._results[ticket] = error
                return
            worker.pulse.allow(job.limit_s)
            self._running[ticket] = _Running(job, worker, Patience(worker.pulse, worker.pid))
            with contextlib.suppress(OSError):  # A dead worker shows when it is next read.
                worker.connection.send(job.work)

    def _collect(self) -> None:
        """Wait for an answer, or until it is time to look at the pulses."""
        ready = wait([each.worker.connection for each in self._running.values()], LOOK_S)
        for ticket, (job, worker, patience) in list(self._running.items()):
            if worker.connection in ready:
                value = _receive(worker)
            elif patience.is_gone:
                value = worker.lose("died")
            elif patience.has_run_out():
                value = worker.lose("hung")
            else:
                continue
            del self._running[ticket]
            self._results[ticket] = value
            if isinstance(value, Lost):
                continue
            if job.warm_up is None:
                self._idle.append(worker)
            else:
                worker.kill()


def _receive(worker: Worker) -> Any:
    try:
        return worker.connection.recv()
    except (EOFError, OSError):
        return worker.lose("died")

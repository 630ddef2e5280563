"""Workers on this machine, forked from one host process."""

import contextlib
import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any, Literal, Self

from slotsim.backend.protocol import Features, Target
from slotsim.backend.registry import record_of
from slotsim.backend.releases import locate
from slotsim.backend.sites import short_path
from slotsim.errors import SlotsimError
from slotsim.invariants.step import Site
from slotsim.sim.workers import host
from slotsim.sim.workers.protocol import Job, Lost

_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')


@dataclass
class _Worker:
    connection: Connection
    pid: int
    ticket: int = -1
    deadline: float = 0.0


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
        self._results: dict[int, Any] = {}
        self._idle: list[_Worker] = []
        self._busy: list[_Worker] = []
        self._start_host()
        if wait:
            self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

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
        for worker in [worker for worker in self._busy if worker.ticket == ticket]:
            self._busy.remove(worker)
            self._kill(worker)

    def close(self) -> None:
        for worker in self._idle + self._busy:
            worker.connection.close()
        self._idle, self._busy = [], []
        self._stop_host()

    def _start_host(self) -> None:
        self._scratch = Path(tempfile.mkdtemp(prefix="slotsim-"))
        self._control, theirs = Pipe()
        environment = {
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            **os.environ,
            "TMPDIR": str(self._scratch),
            "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        }
        self._host = subprocess.Popen(
            [sys.executable, "-P", "-m", host.__name__, str(theirs.fileno()), str(self._scratch)],
            pass_fds=[theirs.fileno()],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=2,  # Whatever an engine prints must stay out of --json.
            start_new_session=True,  # Ctrl-C is for the parent, which has findings to save.
        )
        theirs.close()
        with contextlib.suppress(OSError):  # A dead host shows when it is read.
            self._control.send(self.target)

    def wait(self) -> None:
        """Until the host has imported the engine."""
        try:
            reply: Features | SlotsimError = self._control.recv()
        except (EOFError, OSError):
            reply = SlotsimError(f"the process that imports the {self.target.backend} engine died.")
        except BaseException:
            self._stop_host()
            raise
        if isinstance(reply, SlotsimError):
            self._stop_host()
            raise reply
        self.features = reply

    def _stop_host(self) -> None:
        self._control.close()
        if self._host.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._host.pid, signal.SIGKILL)
            self._host.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _fork(self, *, retry: bool = True) -> _Worker:
        ours, theirs = Pipe()
        try:
            with theirs:
                send_handle(self._control, theirs.fileno(), self._host.pid)
                return _Worker(ours, self._control.recv())
        except (EOFError, OSError):
            if not retry:
                raise SlotsimError("cannot start a worker process. Is memory short?") from None
        self._stop_host()
        self._start_host()
        self.wait()
        return self._fork(retry=False)

    def _live_worker(self) -> _Worker:
        """One that died while it was idle must not be held against the next job."""
        while self._idle:
            worker = self._idle.pop()
            if not worker.connection.poll():  # An idle worker sends nothing, so that is its end.
                return worker
            self._kill(worker)
        return self._fork()

    def _dispatch(self) -> None:
        while self._queue and len(self._busy) < self.count:
            ticket, job = self._queue.popleft()
            worker = self._live_worker()
            worker.ticket = ticket
            worker.deadline = time.monotonic() + job.timeout_s
            self._busy.append(worker)
            with contextlib.suppress(OSError):  # A dead worker shows when it is next read.
                worker.connection.send(job.work)

    def _collect(self) -> None:
        """Wait until some worker answers, dies or runs out of time."""
        patience_s = min(worker.deadline for worker in self._busy) - time.monotonic()
        ready = wait([worker.connection for worker in self._busy], min(max(patience_s, 0), 3600))
        for worker in list(self._busy):
            if worker.connection in ready:
                value = self._receive(worker)
            elif time.monotonic() > worker.deadline:
                value = self._lose(worker, "hung")
            else:
                continue
            self._busy.remove(worker)
            self._results[worker.ticket] = value
            if worker.connection.closed:
                self._kill(worker)
            else:
                self._idle.append(worker)

    def _receive(self, worker: _Worker) -> Any:
        try:
            return worker.connection.recv()
        except (EOFError, OSError):
            return self._lose(worker, "died")

    def _lose(self, worker: _Worker, reason: Literal["hung", "died"]) -> Lost:
        stack = ""
        with contextlib.suppress(OSError):
            if reason == "hung":
                os.kill(worker.pid, signal.SIGUSR1)
                time.sleep(0.2)
            stack = host.stack_file(self._scratch, worker.pid).read_text(errors="replace")
        worker.connection.close()
        frames = reversed(_FRAME.findall(stack))
        return Lost(reason, tuple(Site(short_path(f), int(line), name) for f, line, name in frames))

    def _kill(self, worker: _Worker) -> None:
        with contextlib.suppress(OSError):
            if os.getpgid(worker.pid) == self._host.pid:  # A dead worker's pid may be reused.
                os.kill(worker.pid, signal.SIGKILL)
        worker.connection.close()
        host.stack_file(self._scratch, worker.pid).unlink(missing_ok=True)

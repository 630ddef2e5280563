"""Run tests in a forked child, and keep what it has reported even if it then hangs or dies.

The worker that forks it stays unmutated and builds no engine, so it can serve the next mutant.
"""

import contextlib
import faulthandler
import os
import signal
import time
from collections.abc import Callable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, NoReturn

from msgspec import Struct
from msgspec.structs import replace

from slotsim.errors import SlotsimError, internal_error
from slotsim.sim.mutation import probes
from slotsim.sim.mutation.records import Cell

START_LIMIT_S = 600.0
_WAIT_FACTOR = 5
"""A limit is on processor time, which a busy machine does not stretch. A sleeper gets this more."""


class Watched(Struct):
    cells: list[Cell] = []
    reached: bool = False
    places: dict[str, set[probes.Place]] = {}
    """The statements that each test ran, if all were probed."""
    value: Any = None
    """What the work returned, if the child lived that long."""


class _Begun(NamedTuple):
    test: str
    limit_s: float


class Reporter:
    """The child's end."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._places: set[probes.Place | None] = set()
        self._test = ""
        self._started = 0.0
        self.failed = False

    def begin(self, test: str, limit_s: float) -> None:
        self._places.clear()
        self._test, self._started = test, time.perf_counter()
        self.allow(limit_s)

    def allow(self, limit_s: float) -> None:
        """Start the current test's time limit afresh."""
        signal.setitimer(signal.ITIMER_PROF, limit_s)
        self._connection.send(("begun", _Begun(self._test, limit_s)))

    def reach(self, place: probes.Place | None) -> None:
        # It is sent at once, since the changed line may be the last that this process runs.
        if place not in self._places:
            self._places.add(place)
            self._connection.send(("reached", place))

    def end(self, **outcome: Any) -> None:
        cell = Cell(test=self._test, seconds=time.perf_counter() - self._started, **outcome)
        self.failed |= cell.kind is not None
        self._connection.send(("ended", cell))


def watch(work: Callable[[Reporter], Any]) -> Watched:
    ours, theirs = Pipe(duplex=False)
    pid = os.fork()
    if pid == 0:
        ours.close()
        _serve(theirs, work)
    theirs.close()
    watched, current, reached = Watched(), _Begun("start-up", START_LIMIT_S), False
    hung = False
    try:
        with ours, contextlib.suppress(EOFError):
            while not (hung := not ours.poll(min(current.limit_s * _WAIT_FACTOR, 1e6))):
                subject, value = ours.recv()
                if subject == "begun":
                    reached, current = reached and value.test == current.test, value
                elif subject == "reached":
                    watched.reached = reached = True
                    watched.places.setdefault(current.test, set()).add(value)
                elif subject == "ended":
                    watched.cells.append(replace(value, reached=reached))
                elif isinstance(value, SlotsimError):
                    raise value
                else:
                    watched.value = value
                    return watched
    finally:
        os.kill(pid, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if hung or status == -signal.SIGPROF:
        kind, message = "timeout", f"it ran past its limit of {current.limit_s:.0f} s"
    else:
        cause = signal.strsignal(-status) if status < 0 else f"exit {status}"
        kind, message = "died", f"its process died ({cause})"
    watched.cells.append(Cell(test=current.test, kind=kind, message=message, reached=reached))
    return watched


def _serve(connection: Connection, work: Callable[[Reporter], Any]) -> NoReturn:
    try:
        faulthandler.disable()
        reporter = Reporter(connection)
        probes.listen(reporter.reach)
        try:
            value = work(reporter)
        except Exception as error:
            value = internal_error(error)
        connection.send(("returned", value))
    finally:
        os._exit(1)

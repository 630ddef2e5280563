"""How a job shows that it is alive, and the one rule by which it has hung.

A job has hung when it has used up its limit since its last beat. The clock is processor time
while the job can run, so that a busy machine does not count against it, and wall time while it
blocks. Time in which the watcher was not looking counts for nothing, so a command may be
suspended for as long as one likes.
"""

import threading
from collections.abc import Callable
from mmap import mmap
from time import monotonic

LOOK_S = 0.1
"""How often a watcher looks."""
SIZE = 24
"""A pulse's bytes."""

_BEATS, _LIMIT_S, _WAIT_FACTOR = range(3)
_WHOLE_WAIT_FACTOR = 5
"""A whole test may wait for other processes, which a busy machine slows, so it may wait longer."""


class Pulse:
    """The memory that a job writes and its watcher reads. `tell` keeps a note for the watcher."""

    def __init__(
        self, memory: mmap | None = None, tell: Callable[[object], None] = lambda _: None
    ) -> None:
        self.cells = memoryview(memory or bytearray(SIZE)).cast("d")
        self.tell = tell

    def allow(self, limit_s: float, *, whole: bool = False) -> None:
        """Start the limit afresh. With `whole`, the steps of a run do not renew it."""
        self.cells[_LIMIT_S] = limit_s
        self.cells[_WAIT_FACTOR] = _WHOLE_WAIT_FACTOR if whole else 1
        self.cells[_BEATS] += 1


class _Here(threading.local):
    pulse = Pulse()
    """That of the job in this thread. Outside any job, nobody reads it."""


here = _Here()


def heartbeat(most_beats: int) -> Callable[[], None]:
    """What a run calls at each step. Past `most_beats`, its steps are no longer progress."""
    cells = here.pulse.cells
    last = cells[_BEATS] + (0 if cells[_WAIT_FACTOR] == _WHOLE_WAIT_FACTOR else most_beats)

    def beat() -> None:
        if cells[_BEATS] < last:
            cells[_BEATS] += 1

    beat()
    return beat


def tell(note: object) -> None:
    """Leave a note that pickles. If this job is lost, its `Lost` has the notes."""
    here.pulse.tell(note)


class Patience:
    """A watcher's account of one job. `pid` is its process, or its thread."""

    def __init__(self, pulse: Pulse, pid: int) -> None:
        self._cells, self._pid = pulse.cells, pid
        self._beats = self._cells[_BEATS]
        self._looked = monotonic()
        self._used_s: float | None = None
        self._spent_s = 0.0
        self.is_gone = False
        """The process has ended. Its pipe does not show that while a child of its own lives."""

    def has_run_out(self) -> bool:
        now = monotonic()
        if now - self._looked < LOOK_S:
            return False
        seen_s, self._looked = min(now - self._looked, 3 * LOOK_S), now
        if self._beats != self._cells[_BEATS]:
            self._beats, self._used_s, self._spent_s = self._cells[_BEATS], None, 0.0
            return False
        worked_s, can_run = self._work()
        waited_s = 0 if can_run else seen_s / self._cells[_WAIT_FACTOR]
        self._spent_s += max(min(worked_s, seen_s), waited_s)
        return self._spent_s > self._cells[_LIMIT_S]

    def _work(self) -> tuple[float, bool]:
        """Processor time since the last look, and whether it wants the processor now."""
        import psutil  # Most commands never get here, and start sooner without it.

        try:
            process = psutil.Process(self._pid)
            with process.oneshot():
                used_s, status = sum(process.cpu_times()[:2]), process.status()
        except psutil.NoSuchProcess:
            self.is_gone = True
            return 0.0, False
        self.is_gone = status == psutil.STATUS_ZOMBIE
        before_s, self._used_s = self._used_s, used_s
        return 0.0 if before_s is None else used_s - before_s, status == psutil.STATUS_RUNNING

"""Keep account of one version's tests, in notes that outlive its process if it hangs or dies."""

import signal
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from slotsim.sim.limits import START_LIMIT_S
from slotsim.sim.mutation import probes
from slotsim.sim.mutation.records import Cell
from slotsim.sim.workers import pulse
from slotsim.sim.workers.protocol import Lost


class Tested(Struct):
    cells: list[Cell] = []
    reached: bool = False
    places: dict[str, set[probes.ProbedLine]] = {}
    """The statements that each test ran, if all were probed."""
    value: Any = None
    """What the work returned, if its process lived that long."""


class _Begun(NamedTuple):
    test: str
    limit_s: float


class _Reached(NamedTuple):
    place: Any


_Note = _Begun | _Reached | Cell


class Reporter:
    def __init__(self) -> None:
        self.notes: list[_Note] = []
        self.failed = False
        # The job's own pulse, since a run inside a test has another, and a test may have threads.
        self._pulse = pulse.here.pulse
        self._places: set[probes.ProbedLine | None] = set()
        self._test = ""
        self._started = 0.0

    def begin(self, test: str, limit_s: float, *, whole: bool = True) -> None:
        """The limit is for the whole test, or else for each step of its run."""
        self._places.clear()
        self._test, self._started = test, time.perf_counter()
        self.allow(limit_s, whole=whole)

    def allow(self, limit_s: float, *, whole: bool = True) -> None:
        """Start the current test's time limit afresh."""
        self._pulse.allow(limit_s, whole=whole)
        self._note(_Begun(self._test, limit_s))

    def reach(self, place: probes.ProbedLine | None) -> None:
        if place not in self._places:
            self._places.add(place)
            self._note(_Reached(place))

    def end(self, **outcome: Any) -> None:
        cell = Cell(test=self._test, seconds=time.perf_counter() - self._started, **outcome)
        self.failed |= cell.kind is not None
        self._note(cell)

    def _note(self, note: _Note) -> None:
        self.notes.append(note)
        self._pulse.tell(note)


def reported(work: Callable[[Reporter], Any]) -> Tested:
    """Do the work in this process, which is to be used for nothing else."""
    reporter = Reporter()
    probes.listen(reporter.reach)
    value = work(reporter)
    return replace(_read(reporter.notes)[0], value=value)


def tested_from(value: Tested | Lost) -> Tested:
    """A lost process fails the test that it was in."""
    if isinstance(value, Tested):
        return value
    tested, last, reached = _read(value.notes)
    if value.reason == "hung":
        kind, message = "timeout", f"it ran past its limit of {last.limit_s:.0f} s"
    elif (code := value.exit_code) is None:
        kind, message = "died", "its process died"
    else:
        cause = signal.strsignal(-code) if code < 0 else f"exit {code}"
        kind, message = "died", f"its process died ({cause})"
    tested.cells.append(Cell(test=last.test, kind=kind, message=message, reached=reached))
    return tested


def _read(notes: Iterable[_Note]) -> tuple[Tested, _Begun, bool]:
    """Also the last test to begin, and whether it has reached the change."""
    tested, current, reached = Tested(), _Begun("start-up", START_LIMIT_S), False
    for note in notes:
        if isinstance(note, _Begun):
            reached, current = reached and note.test == current.test, note
        elif isinstance(note, _Reached):
            tested.reached = reached = True
            tested.places.setdefault(current.test, set()).add(note.place)
        else:
            tested.cells.append(replace(note, reached=reached))
    return tested, current, reached

"""Run scenarios in workers, and bring back only what a search needs of each."""

import functools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from slotsim.backend.probes import Statement
from slotsim.backend.protocol import Engine
from slotsim.errors import ScenarioError, SlotsimError, Uncheckable, internal_error
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.blame.life import explained
from slotsim.sim.covered import covered
from slotsim.sim.limits import time_limit_s
from slotsim.sim.lost import result_of
from slotsim.sim.novelty.former import with_former_names
from slotsim.sim.novelty.known import KnownFault
from slotsim.sim.novelty.witnesses import State, survey, with_names
from slotsim.sim.results import Result
from slotsim.sim.runner import execute
from slotsim.sim.search.marks import Aim, Marks, Path
from slotsim.sim.workers.protocol import Job, Lost, Workers, call
from slotsim.sim.workers.pulse import tell

_ran_before: set[Statement] = set()

DIFFERED = "the same scenario ran differently twice."

Explains = Callable[[Result], bool]
"""Whether a failing run is worth explaining and naming, which takes several more. It pickles."""

Notes = Literal["nothing", "marks", "aims"]
"""What to bring back besides a run's result. Only a search needs marks, and a gate aims as well."""


def always(_: Result) -> bool:
    return True


def never(_: Result) -> bool:
    return False


class Trial(Struct, frozen=True):
    """Exactly one of `result`, `refusal` and `trouble` is set."""

    result: Result | None = None
    marks: Marks = {}
    aims: dict[Aim, str] = {}
    """Each with a request of the first step that reached it."""
    refusal: str | None = None
    """Why the engine would not run this scenario."""
    trouble: str | None = None
    """What went wrong on our side."""
    branches: frozenset[int] = frozenset()
    """The points of the engine's ownership code that the run hit."""
    ran: frozenset[Statement] = frozenset()
    """Those of the result's that run whatever the worker has run before."""


class Parcel:
    """Some scenarios on their way through a worker."""

    def __init__(
        self,
        workers: Workers,
        scenarios: Sequence[Scenario],
        faults: Sequence[KnownFault] = (),
        *,
        repeat: Sequence[int] = (),
        urgent: bool = False,
        notes: Notes = "nothing",
        explains: Explains = always,
    ) -> None:
        """The scenarios at the indices in `repeat` run a second time, to check determinism."""
        self.scenarios = scenarios
        self._workers, self._faults, self._repeat = workers, faults, repeat
        self._notes, self._explains = notes, explains
        self._ticket = workers.submit(self._job(scenarios, repeat), urgent=urgent)

    def trials(self) -> Iterator[Trial]:
        """In order. After a lost process each is run alone, and only once it is asked for."""
        value: list[Trial] | Lost = self._workers.result(self._ticket)
        if not isinstance(value, Lost):
            return iter(value)
        culprit = value.notes[-1] if value.notes else None
        indices = range(len(self.scenarios))
        return (self._alone(index, value if index == culprit else None) for index in indices)

    def cancel(self) -> None:
        self._workers.cancel(self._ticket)

    def _alone(self, index: int, lost: Lost | None) -> Trial:
        scenario = self.scenarios[index]
        value = call(self._workers, self._job([scenario], [0] * (index in self._repeat)), lost=lost)
        if not isinstance(value, Lost):
            return value[0]
        try:
            return Trial(result_of(value, self._workers.target, scenario))
        except SlotsimError as error:
            return Trial(trouble=str(error))

    def _job(self, scenarios: Sequence[Scenario], repeat: Sequence[int]) -> Job[list[Trial]]:
        work = functools.partial(
            _try_all, scenarios, repeat, self._faults, self._explains, self._notes
        )
        return Job(work, max(map(time_limit_s, scenarios)))


def try_each(
    workers: Workers,
    scenarios: Sequence[Scenario],
    faults: Sequence[KnownFault] = (),
    explains: Explains = always,
    notes: Notes = "nothing",
) -> Iterator[Trial]:
    """In order, ahead of any search, and with few enough in hand that the caller may stop."""
    pending: deque[Parcel] = deque()
    try:
        for scenario in scenarios:
            pending.append(
                Parcel(workers, [scenario], faults, urgent=True, notes=notes, explains=explains)
            )
            if len(pending) > workers.count:
                yield next(pending.popleft().trials())
        while pending:
            yield next(pending.popleft().trials())
    except GeneratorExit:
        for parcel in pending:  # To cancel one would cost its worker, and all that it has learned.
            parcel.trials()
        raise


def states_of(workers: Workers, faults: Sequence[KnownFault]) -> dict[str, State]:
    """What has become of each listed fault on the workers' engine."""
    states: dict[str, State] = {}
    for fault in faults:
        job = Job(functools.partial(survey, [fault]), time_limit_s(fault.witness))
        value = call(workers, job)
        states |= {fault.name: "unrecognised"} if isinstance(value, Lost) else value
    return states


def _try_all(
    scenarios: Sequence[Scenario],
    repeat: Sequence[int],
    faults: Sequence[KnownFault],
    explains: Explains,
    notes: Notes,
    engine: Engine,
) -> list[Trial]:
    trials, paths = [], []
    for index, scenario in enumerate(scenarios):
        tell(index)
        trial, path = _try(engine, scenario, faults, explains, notes)
        trials.append(trial)
        paths.append(path)
    for index in repeat:
        tell(index)
        first = trials[index].result
        if first is not None and not _repeats(engine, scenarios[index], first, paths[index]):
            trials[index] = Trial(trouble=DIFFERED)
    return trials


def _repeats(engine: Engine, scenario: Scenario, first: Result, path: Path) -> bool:
    """The digest leaves out the trace's words, but they too must be the same each time."""
    details: list[str] = []
    again = execute(
        scenario,
        engine,
        observers=[lambda moment: details.append(moment.step.detail)],
        in_part=True,
    )
    return (again.digest, details) == (first.digest, path.details)


def _try(
    engine: Engine,
    scenario: Scenario,
    faults: Sequence[KnownFault],
    explains: Explains,
    notes: Notes,
) -> tuple[Trial, Path]:
    new_path = functools.partial(Path, with_aims=notes == "aims")
    path, branches = new_path(), frozenset[int]()

    def has_news(result: Result) -> bool:
        """Some code runs once in a process, and must not make this scenario look special."""
        if notes != "aims" or result.ran <= _ran_before:
            return False
        _ran_before.update(result.ran)
        return True

    try:
        if notes == "nothing":
            result = execute(scenario, engine, in_part=True)
        else:
            result, branches, path = covered(scenario, engine, new_path, has_news)
        if explains(result):
            result = with_names(explained(result, scenario, engine), scenario, faults, engine)
        else:
            result = with_former_names(result, engine.renamed)
    except (Exception, SystemExit) as error:
        if isinstance(error, ScenarioError) and not isinstance(error, Uncheckable):
            return Trial(refusal=str(error)), path
        return Trial(trouble=str(internal_error(error))), path
    result, marks = replace(result, outputs={}, skipped=()), path.marks(scenario, result)
    return Trial(result, marks, path.aims, branches=branches, ran=frozenset(path.ran)), path

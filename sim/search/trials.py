"""Run scenarios in workers, and bring back only what a search needs of each."""

import functools
import zlib
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from slotsim.backend.protocol import Engine
from slotsim.errors import ScenarioError, SlotsimError, Uncheckable, internal_error
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.blame import examine
from slotsim.sim.results import Moment, Result
from slotsim.sim.runner import execute
from slotsim.sim.session import call_twice, result_of, time_limit_s
from slotsim.sim.workers.protocol import Job, Lost, Workers

Prepare = Callable[[Engine], object] | None


class Trial(Struct, frozen=True):
    """Exactly one of `result`, `refusal` and `trouble` is set."""

    result: Result | None = None
    marks: frozenset[int] = frozenset()
    """What the run reached, finely enough to tell a new path from an old one."""
    refusal: str | None = None
    """Why the engine would not run this scenario."""
    trouble: str | None = None
    """What went wrong on our side."""


class Batch:
    """Some scenarios on their way through a worker."""

    def __init__(
        self,
        workers: Workers,
        scenarios: Sequence[Scenario],
        prepare: Prepare,
        *,
        repeat: Sequence[int] = (),
    ) -> None:
        """The scenarios at the indices in `repeat` run a second time, to check determinism."""
        self.scenarios = scenarios
        self._workers, self._prepare, self._repeat = workers, prepare, repeat
        self._ticket = workers.submit(self._job(scenarios, repeat))

    def trials(self) -> Iterator[Trial]:
        """In order. After a lost process each is run alone, and only once it is asked for."""
        value: list[Trial] | Lost = self._workers.result(self._ticket)
        if not isinstance(value, Lost):
            return iter(value)
        return map(self._alone, range(len(self.scenarios)))

    def cancel(self) -> None:
        self._workers.cancel(self._ticket)

    def _alone(self, index: int) -> Trial:
        """A lost process is held against a scenario only if that one alone loses another."""
        scenario = self.scenarios[index]
        value = call_twice(self._workers, self._job([scenario], [0] * (index in self._repeat)))
        if not isinstance(value, Lost):
            return value[0]
        try:
            return Trial(result_of(value, self._workers.target, scenario))
        except SlotsimError as error:
            return Trial(trouble=str(error))

    def _job(self, scenarios: Sequence[Scenario], repeat: Sequence[int]) -> Job[list[Trial]]:
        work = functools.partial(_try_all, scenarios, repeat, self._prepare)
        return Job(work, max(map(time_limit_s, scenarios)), fresh=self._prepare is not None)


def _try_all(
    scenarios: Sequence[Scenario], repeat: Sequence[int], prepare: Prepare, engine: Engine
) -> list[Trial]:
    if prepare is not None:
        prepare(engine)
    trials = [_try(engine, scenario) for scenario in scenarios]
    for index in repeat:
        first = trials[index].result
        if first is not None and execute(scenarios[index], engine).digest != first.digest:
            trials[index] = Trial(trouble="the same scenario ran differently twice.")
    return trials


def _try(engine: Engine, scenario: Scenario) -> Trial:
    path = _Path()
    try:
        result = examine(engine, scenario, observer=path.see)
    except Exception as error:
        if isinstance(error, ScenarioError) and not isinstance(error, Uncheckable):
            return Trial(refusal=str(error))
        return Trial(trouble=str(internal_error(error)))
    return Trial(replace(result, outputs={}, skipped=()), path.marks(scenario, result))


class _Path:
    """The kinds of step that a run took, and which followed which."""

    def __init__(self) -> None:
        self._last: tuple[str, str] = ("", "")
        self._pairs: set[tuple[object, ...]] = set()
        self._states: set[tuple[object, ...]] = set()

    def see(self, moment: Moment) -> None:
        step = moment.step
        kind = (step.station, step.detail)
        self._pairs.add((self._last, kind))
        if step.reached:
            self._states.add((kind, step.reached, _spare_states(moment)))
        self._last = kind

    def marks(self, scenario: Scenario, result: Result) -> frozenset[int]:
        mode = result.info.config.get("mamba_radix_cache_strategy", scenario.sim.model)
        # A checksum, since Python's own hash of a string differs between processes.
        return frozenset(
            zlib.crc32(f"{mode}{mark}".encode()) for mark in self._pairs | self._states
        )


def _spare_states(moment: Moment) -> int:
    """How near the Mamba pool is to empty: 0, 1, or 2 for more."""
    for pool in moment.census.pools if moment.census else ():
        if pool.name == "mamba":
            return min(sum(len(claim.ids) for claim in pool.claims if claim.party == "free"), 2)
    return 2

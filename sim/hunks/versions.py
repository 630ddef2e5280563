"""Run the change with some hunks undone: in a live worker if that can be, else in a new import."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence, Set

from msgspec.structs import replace

from slotsim.backend.protocol import File, Target
from slotsim.errors import SlotsimError
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.hunks.diff import Piece
from slotsim.sim.hunks.jobs import run_undone
from slotsim.sim.hunks.places import swaps_for
from slotsim.sim.limits import time_limit_s
from slotsim.sim.mutation.records import Swap
from slotsim.sim.results import Result
from slotsim.sim.workers.local import LocalWorkers
from slotsim.sim.workers.protocol import Job, Lost, Workers, once

MOST_TRIES = 100
_STARTS_PER_HANG = 4
"""A run that hangs takes its whole time limit, which is that of several starts."""

Run = Callable[[Scenario], Result | str]
"""It gives a run's result, or what went wrong."""


class Bound(Exception):
    """The search has used up its tries."""


class Versions:
    def __init__(
        self, target: Target, workers: Workers, modules: Mapping[str, str], most_starts: int
    ) -> None:
        self.tries = self.starts = 0
        self._most_starts = most_starts
        self._target, self._workers, self._modules = target, workers, modules

    def is_live(self, undone: Set[Piece]) -> bool:
        return swaps_for(undone, self._modules) is not None

    @contextlib.contextmanager
    def without(self, undone: Set[Piece]) -> Iterator[Run]:
        if self.tries == MOST_TRIES:
            raise Bound(f"it reached its bound of {MOST_TRIES} tries")
        self.tries += 1
        swaps = swaps_for(undone, self._modules)
        with contextlib.ExitStack() as stack:
            imported = functools.cache(lambda: self._import(undone, stack))

            def run(scenario: Scenario) -> Result | str:
                if swaps is not None and (value := self._run(self._workers, swaps, scenario)):
                    return value
                workers = imported()
                return (
                    workers if isinstance(workers, str) else self._run(workers, (), scenario) or ""
                )

            yield run

    def _run(
        self, workers: Workers, swaps: Sequence[Swap], scenario: Scenario
    ) -> Result | str | None:
        work = functools.partial(run_undone, swaps, scenario)
        try:
            value = once(workers, Job(work, time_limit_s(scenario)))
        except SlotsimError as error:
            return str(error)
        if isinstance(value, Lost):
            self._spend(_STARTS_PER_HANG if value.reason == "hung" else 1)
            return value.reason
        return value

    def _import(self, undone: Set[Piece], stack: contextlib.ExitStack) -> Workers | str:
        self._spend(1)
        files = {file.path: file for file in self._target.files}
        for source in {piece.source for piece in undone}:
            files[source.file.path] = File(source.file.path, source.undone(undone))
        target = replace(self._target, files=tuple(files[path] for path in sorted(files)))
        try:
            return stack.enter_context(LocalWorkers(target))
        except SlotsimError as error:
            return str(error)

    def _spend(self, starts: int) -> None:
        self.starts += starts
        if self.starts > self._most_starts:
            raise Bound("it reached its bound on starts of the engine")

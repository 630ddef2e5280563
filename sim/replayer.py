"""`slotsim run`: replay each scenario on its target, whatever becomes of the others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from slotsim.backend.protocol import Target
from slotsim.backend.registry import record_of
from slotsim.backend.settings import check_config
from slotsim.errors import SlotsimError, internal_error
from slotsim.scenarios.reader import Source, located
from slotsim.scenarios.scenario import Replay
from slotsim.sim.novelty.listing import Listing
from slotsim.sim.novelty.single import Runs
from slotsim.sim.project import Project
from slotsim.sim.ran import NotRun, Ran, Replays
from slotsim.sim.workers.kept import workers_for


@dataclass
class Replayer:
    target_for: Callable[[Replay], Target]
    project: Project
    base: str | None
    settings: Mapping[str, Any]
    assignments: tuple[str, ...]
    """The settings as they were typed, for the replay command."""
    trace: bool
    _started: dict[Target, Runs | SlotsimError] = field(default_factory=dict)
    _listed: set[Target] = field(default_factory=set)

    def run_all(self, sources: Sequence[Source | NotRun], on_ran: Callable[[Ran], None]) -> Replays:
        """After Ctrl-C it gives what it has, if that is anything."""
        done: list[Ran | NotRun] = []
        try:
            for source in sources:
                done.append(self._attempt(source) if isinstance(source, Source) else source)
                if isinstance(done[-1], Ran):
                    on_ran(done[-1])
        except KeyboardInterrupt:
            if not Replays(tuple(done)).runs:
                raise
            rest = (NotRun(source.name, "interrupted") for source in sources[len(done) :])
            return Replays((*done, *rest), interrupted=True)
        return Replays(tuple(done))

    def _attempt(self, source: Source) -> Ran | NotRun:
        try:
            return self._run(source)
        except SlotsimError as error:
            return NotRun(source.name, str(error))

    def _run(self, source: Source) -> Ran:
        target = self.target_for(source.scenario.replay)
        with located(source.name, source.text):
            check_config(record_of(target), source.scenario.config)  # Before any fetch or import.
        runs = self._start(target)
        with located(source.name, source.text):
            ruled = runs.run(source.scenario, trace=self.trace)
        listing = Listing()
        if target not in self._listed:
            listing = runs.lists.listing(workers_for(runs.target), ruled.result.info)
            self._listed.add(target)
        comparison = runs.oracle.comparison
        return Ran(source, target, ruled.result, self.assignments, ruled.known, comparison, listing)

    def _start(self, target: Target) -> Runs:
        """An engine that does not start is tried once, and not again for each scenario."""
        if target not in self._started:
            try:
                # This is how one looks at a finding, so the project's own list excuses only syncs.
                runs = Runs(target, self.project, self.base, held=self.settings, own=False)
                workers_for(runs.target)
                self._started[target] = runs
            except (Exception, SystemExit) as error:  # A backend's sys.exit(0) must not be ours.
                self._started[target] = internal_error(error)
        if isinstance(started := self._started[target], SlotsimError):
            raise started
        return started

"""`slotsim run`: replay each scenario on its target, whatever becomes of the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from slotsim.backend import targets
from slotsim.backend.loading import needs_own_process
from slotsim.backend.protocol import Target
from slotsim.backend.registry import BUILT_IN, record_of
from slotsim.backend.settings import check_config
from slotsim.errors import SlotsimError, internal_error
from slotsim.scenarios.reader import Source, located
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.novelty.listing import Listing
from slotsim.sim.novelty.single import Runs
from slotsim.sim.project import Project
from slotsim.sim.ran import NotRun, Ran
from slotsim.sim.results import Finding
from slotsim.sim.workers.kept import workers_for
from slotsim.sim.workers.protocol import Workers


@dataclass
class Replayer:
    project: Project
    base: str | None
    settings: Mapping[str, Any]
    assignments: tuple[str, ...]
    """The settings as they were typed, for the replay command."""
    trace: bool
    _started: dict[Target, Runs | SlotsimError] = field(default_factory=dict)
    _listed: set[Target] = field(default_factory=set)

    def run(self, source: Source, target: Target) -> Ran | NotRun:
        try:
            return self._run(source, target)
        except SlotsimError as error:
            return NotRun(source.name, str(error))

    def workers(self, target: Target) -> Workers:
        """Those that its scenarios run on."""
        return workers_for(self._start(target).target)

    def _run(self, source: Source, target: Target) -> Ran:
        with located(source.name, source.text):
            check_config(record_of(target), source.scenario.config)  # Before any fetch or import.
        runs = self._start(target)
        with located(source.name, source.text):
            ruled = runs.run(source.scenario, trace=self.trace)
        listing = Listing()
        if target not in self._listed:
            listing = runs.lists.listing(workers_for(runs.target), ruled.result.info)
            self._listed.add(target)
        result, comparison = ruled.result, runs.oracle.comparison
        differs = _differs(
            source.scenario, target, (*result.findings, *result.inherited, *ruled.known)
        )
        return Ran(
            source, target, result, self.assignments, ruled.known, comparison, listing, differs
        )

    def _start(self, target: Target) -> Runs:
        """An engine that does not start is tried once, and not again for each scenario."""
        if target not in self._started:
            is_users = target.backend not in BUILT_IN and not needs_own_process(target)
            isolated = replace(target, isolated=is_users)
            try:
                # This is how one looks at a finding, so the project's own list excuses only syncs.
                runs = Runs(isolated, self.project, self.base, held=self.settings, own=False)
                workers_for(runs.target)
                self._started[target] = runs
            except (Exception, SystemExit) as error:  # A backend's sys.exit(0) must not be ours.
                self._started[target] = internal_error(error)
        if isinstance(started := self._started[target], SlotsimError):
            raise started
        return started


def _differs(scenario: Scenario, here: Target, shown: Sequence[Finding]) -> bool:
    there = targets.named_by(scenario.replay)
    if scenario.expect is None or there is None:
        return False
    places = {(one.engine, one.fault, one.check, record_of(one).package) for one in (there, here)}
    return len(places) == 1 and not any(finding.matches(scenario.expect) for finding in shown)

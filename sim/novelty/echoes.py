"""Ask the base about scenarios. An echo is a failure there that could be the change's finding."""

import functools
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from slotsim.errors import SlotsimError
from slotsim.scenarios.generate.neighbours import neighbours
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.gate.base import Sides
from slotsim.sim.novelty import likeness
from slotsim.sim.novelty.known import KnownFault
from slotsim.sim.novelty.states import HAS, States
from slotsim.sim.results import Finding, Result, leading
from slotsim.sim.search.plan import space_for
from slotsim.sim.search.trials import Explains, Trial, always, never, try_each
from slotsim.sim.workers.protocol import Workers


class BaseRuns:
    def __init__(
        self,
        sides: Sides,
        change: Callable[[], Workers],
        workers: Callable[[], Workers],
        faults: Sequence[KnownFault],
        held: Space,
    ) -> None:
        self._sides, self.workers = sides, workers
        self._faults, self._held = faults, held
        self.states = States(sides.base, workers, faults)
        self.states_on_change = States(sides.change, change, faults)

    def run(self, scenario: Scenario) -> Result | None:
        """None if the base will not start with its settings. Its findings are not explained."""
        (trial,) = self.trials([scenario], never)
        if trial.trouble is not None:
            raise SlotsimError(f"on the base, {self._sides.comparison.base.name}: {trial.trouble}")
        return trial.result

    def runs_for(self, finding: Finding, scenarios: Sequence[Scenario]) -> Iterator[Result | None]:
        """For `echo_of`. A scenario that is trouble there shows nothing, and is no error."""
        trials = self.trials(scenarios, functools.partial(_may_echo, finding))
        return (trial.result for trial in trials)

    def trials(self, scenarios: Sequence[Scenario], explains: Explains = always) -> Iterator[Trial]:
        workers = self.workers()
        cores = ("python",) if self._sides.python_core_only else workers.features.tree_cores
        plain = [
            each
            if each.sim.tree_core in cores
            else replace(each, sim=replace(each.sim, tree_core="python"))
            for each in scenarios
        ]
        return try_each(workers, plain, self.states.vouching_for(self._faults), explains)

    def has_listed(self, finding: Finding) -> bool:
        return finding.name is not None and self.states[finding.name] in HAS

    def neighbours_of(self, scenario: Scenario) -> list[Scenario]:
        return neighbours(scenario, space_for(self.workers(), self._held))

    def echoes_in(self, scenarios: Sequence[Scenario], finding: Finding) -> bool:
        """An echo that always breaks the same lesser number of slots is a lesser fault."""
        sizes = set()
        for result in self.runs_for(finding, scenarios):
            if echo := self.echo_of(finding, result):
                sizes.add(len(echo.ids))
                if finding.name or len(echo.ids) >= len(finding.ids) or len(sizes) > 1:
                    return True
        return False

    def echo_of(self, finding: Finding, on_base: Result | None) -> Finding | None:
        """A look-alike on the base is another fault if it has a cure that left ours standing.

        A cure that its witness does not bear out on the change is too weak a sign for that.
        """
        for theirs in leading(on_base.findings) if on_base else ():
            if finding.name and theirs.name:
                return theirs if finding.name == theirs.name else None
            if likeness.is_alike(finding, theirs):
                is_told_apart = theirs.name and self.states_on_change[theirs.name] == "present"
                return None if is_told_apart else theirs
        return None


def _may_echo(finding: Finding, on_base: Result) -> bool:
    """Only then does a name matter."""
    return bool(finding.name) or any(likeness.is_alike(finding, each) for each in on_base.findings)

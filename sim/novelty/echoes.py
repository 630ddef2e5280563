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
from slotsim.sim.novelty.witnesses import State
from slotsim.sim.results import Finding, Result, leading
from slotsim.sim.search.plan import space_for
from slotsim.sim.search.trials import states_of, try_each
from slotsim.sim.workers.protocol import Workers

HAS = ("present", "unrecognised")
"""The states in which an engine has a listed fault."""


class BaseRuns:
    def __init__(
        self,
        sides: Sides,
        change: Callable[[], Workers],
        workers: Callable[[], Workers],
        faults: Sequence[KnownFault],
        held: Space,
    ) -> None:
        self._sides, self._change, self.workers = sides, change, workers
        self._faults, self._held = faults, held

    def run(self, scenario: Scenario) -> Result | None:
        """None if the base will not start with its settings."""
        (result,) = self.run_all([scenario], named=False)
        return result

    def run_all(
        self, scenarios: Sequence[Scenario], *, named: bool = True
    ) -> Iterator[Result | None]:
        workers = self.workers()
        cores = ("python",) if self._sides.python_core_only else workers.features.tree_cores
        plain = [
            each
            if each.sim.tree_core in cores
            else replace(each, sim=replace(each.sim, tree_core="python"))
            for each in scenarios
        ]
        for trial in try_each(workers, plain, self._faults if named else ()):
            if trial.trouble is not None and not named:
                raise SlotsimError(
                    f"on the base, {self._sides.comparison.base.name}: {trial.trouble}"
                )
            yield trial.result

    def has_listed(self, finding: Finding) -> bool:
        return self.states.get(finding.name or "") in HAS

    def neighbours_of(self, scenario: Scenario) -> list[Scenario]:
        return neighbours(scenario, space_for(self.workers(), self._held))

    def echoes_in(self, scenarios: Sequence[Scenario], finding: Finding) -> bool:
        """An echo that always breaks the same lesser number of slots is a lesser fault."""
        sizes = set()
        for result in self.run_all(scenarios):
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

    @functools.cached_property
    def vouched_faults(self) -> list[KnownFault]:
        """The list, for naming the change's findings. A change may only have moved a witness."""
        return [
            replace(fault, is_vouched_for=True) if self._has_moved(fault) else fault
            for fault in self._faults
        ]

    def _has_moved(self, fault: KnownFault) -> bool:
        is_gone = self.states_on_change[fault.name] != "present"
        return is_gone and bool(fault.entry.cure) and self.states[fault.name] == "present"

    @functools.cached_property
    def states(self) -> dict[str, State]:
        return states_of(self.workers(), self._faults)

    @functools.cached_property
    def states_on_change(self) -> dict[str, State]:
        return states_of(self._change(), self._faults)

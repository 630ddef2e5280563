"""Rule on findings: by the known lists, by a sought symptom, or by another version's runs."""

import abc
from collections.abc import Callable

from slotsim.backend.protocol import Info, Target
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.gate.comparison import Comparison
from slotsim.sim.novelty import likeness
from slotsim.sim.novelty.known import KnownFault, foreign_pools, published_faults
from slotsim.sim.novelty.listing import Listing, expected_on, listing_of
from slotsim.sim.project import Project
from slotsim.sim.results import Finding, Result, leading
from slotsim.sim.search.campaign import Discovery
from slotsim.sim.search.trials import states_of
from slotsim.sim.workers.protocol import Workers


class Oracle:
    """A finding is new unless a list excuses it. With no list, every finding is."""

    comparison: Comparison | None = None

    def __init__(
        self, target: Target | None = None, project: Project | None = None, *, own: bool = True
    ) -> None:
        """Without `own`, the project's entries name findings, and excuse only syncs."""
        self.project, self._own = project or Project(), own
        self._foreign_pools = foreign_pools(self.project.known, target) if target else ()
        listed = (*self.project.faults, *published_faults(target)) if target else ()
        by_name: dict[str, KnownFault] = {}
        for fault in listed:
            if target and fault.is_for(target):
                by_name.setdefault(fault.name, fault)
        self.faults = tuple(by_name.values())
        """The faults that workers are to look for in each failing run."""

    def rule(self, found: Discovery) -> None:
        """Set its standing. That may take more runs, and may leave it with a smaller scenario."""
        finding = found.finding
        found.standing = "known" if self.excuses(finding) else "new"
        # A sync's function is its very place, so there four keys hide little.
        is_tested = any(each.name == finding.name and each.entry.has_test for each in self.faults)
        is_sharp = finding.kind == "sync" or (is_tested and self.allows_by_name(finding))
        found.is_hidden = found.standing == "known" and not is_sharp

    def settle(self, found: Discovery) -> None:
        """Give its standing to one that `rule` has left unjudged."""
        raise NotImplementedError

    def keeps(self, found: Discovery, scenario: Scenario, result: Result) -> Finding | None:
        """The finding by which a smaller scenario still shows the discovery, if it does."""
        finding = likeness.with_cause(found.finding, leading(result.findings))
        return finding if finding and likeness.is_same(finding, found.finding) else None

    def explain(self, found: Discovery) -> None:
        """Add what only this oracle can say of a finding that is shrunk and has its suspects."""

    def see(self, scenario: Scenario, result: Result) -> None:
        """Take note of each run of a search, in order."""

    def is_newly_refused(self, scenario: Scenario) -> bool:
        """Whether the engine's refusal to start with this scenario is the change's doing."""
        return False

    def listing(self, workers: Workers, info: Info) -> Listing:
        """The entries that need a look. A published one does only where it is relied on."""
        relied_on = [
            each for each in self.faults if self.project.allow_known or not each.is_published
        ]
        states = states_of(workers, expected_on(info, relied_on))
        return listing_of(states, self._foreign_pools)

    @property
    def rules(self) -> object:
        """All that its rulings depend on besides the engine under test, as plain data."""
        return self.project.known, self.project.allow_known, self.faults

    def excuses(self, finding: Finding) -> bool:
        return self.allows_by_name(finding) or self.hides(finding)

    def allows_by_name(self, finding: Finding) -> bool:
        fault = next((fault for fault in self.faults if fault.name == finding.name), None)
        if fault is None:
            return False
        return self.project.allow_known or (not fault.is_published and self._applies(finding))

    def hides(self, finding: Finding) -> bool:
        """Whether a four-key entry covers it, with no test of what it really is."""
        return self._applies(finding) and any(keys.covers(finding) for keys in self.project.known)

    def _applies(self, finding: Finding) -> bool:
        return self._own or finding.kind == "sync"


class Seeking(Oracle):
    """Only a run with a wanted finding counts, such as one with a log's symptom."""

    def __init__(self, wanted: Callable[[Finding], bool]) -> None:
        super().__init__()
        self._wanted = wanted

    def rule(self, found: Discovery) -> None:
        found.standing = "new" if any(map(self._wanted, found.result.findings)) else "other"

    def keeps(self, found: Discovery, scenario: Scenario, result: Result) -> Finding | None:
        is_wanted = any(map(self._wanted, result.findings))
        return super().keeps(found, scenario, result) if is_wanted else None


class Contrast(Oracle, abc.ABC):
    """A finding is new unless another version of the engine has it: a base, or the unmutated."""

    @abc.abstractmethod
    def is_inherited(self, scenario: Scenario, result: Result, finding: Finding) -> bool:
        """Run the scenario on that version, and say whether the finding is that version's too."""

    def rule(self, found: Discovery) -> None:
        is_inherited = self.is_inherited(found.scenario, found.result, found.finding)
        found.standing = "inherited" if is_inherited else "new"

    def keeps(self, found: Discovery, scenario: Scenario, result: Result) -> Finding | None:
        finding = likeness.with_cause(found.finding, leading(result.findings))
        return None if finding is None or self.is_inherited(scenario, result, finding) else finding

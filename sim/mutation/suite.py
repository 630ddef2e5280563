"""The tests that a fix is judged by, and how long each may take."""

from msgspec import Struct

from slotsim.backend.protocol import Target
from slotsim.scenarios.reader import Source
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.project import Project
from slotsim.sim.results import Result
from slotsim.sim.search.plan import Plan

FUZZ = "fuzz"
COLLECTION = "pytest collection"

_LEAST_S = 2.0
_SLOWER = 10
"""A mutant that takes this many times the control's time, and `_LEAST_S` more, has hung."""


class Suite(Struct, frozen=True, kw_only=True):
    target: Target
    sources: tuple[Source, ...] = ()
    pytest_arguments: tuple[str, ...] = ()
    patch_tests: dict[str, str] = {}
    """The test files that only the patch has."""
    folder: str = "."
    """Where the command was typed."""
    plan: Plan = Plan()
    """The seed and the held settings. If it has a budget, fuzzing is a test."""
    project: Project = Project()
    first_kill: bool = False
    """Leave a version at the first test that fails, at the price of gaps in the matrix."""
    control_seconds: dict[str, float] = {}
    control_results: dict[str, Result] = {}
    """The control's run of each scenario in which it has a finding that is listed as known."""

    @property
    def oracle(self) -> Oracle:
        return Oracle(self.target, self.project)

    @property
    def fuzzes(self) -> bool:
        return self.plan.runs is not None or self.plan.time_s is not None

    def limit_s(self, test: str, first_time_s: float) -> float:
        seconds = self.control_seconds.get(test)
        if seconds is None:
            return first_time_s
        # Whichever test needs it first pays for a shared start-up, so allow for the slowest.
        slowest = max(each for name, each in self.control_seconds.items() if name != FUZZ)
        return _LEAST_S + _SLOWER * seconds + slowest

    @property
    def batch_limit_s(self) -> float:
        """For a few drawn scenarios, of which some are far longer than the usual one."""
        usual_s = self.control_seconds.get(FUZZ, 0) / (self.plan.runs or 1)
        return _LEAST_S * 5 + _SLOWER**2 * usual_s

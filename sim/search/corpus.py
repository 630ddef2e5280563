"""The scenarios that reached something new or rare. Feedback fills it, and a source draws on it.

Run n may build only on runs well before it. So its scenario is fixed by the seed alone, however
many workers run ahead and in whatever order they finish.
"""

from msgspec import Struct, field

from slotsim.scenarios.scenario import Scenario
from slotsim.sim.search.steering import Steering

MOST_KEPT = 4096


class Corpus(Struct):
    runs: list[int] = []
    """The run that each kept scenario comes from, rising."""
    scenarios: list[Scenario] = []
    marks: set[int] = set()
    opening: list[Scenario] = []
    """What earlier campaigns have kept, to be replayed first."""
    first_replays: int = 0
    """How many of them come before any new run."""
    steering: Steering = field(default_factory=Steering)

    def offer(self, run: int, scenario: Scenario, marks: frozenset[int], *, is_rare: bool) -> None:
        if len(self.runs) < MOST_KEPT and (is_rare or not marks <= self.marks):
            self.marks |= marks
            self.runs.append(run)
            self.scenarios.append(scenario)


def horizon(run: int) -> int:
    """How many runs must be merged before this one is drawn. The lead grows, for large clusters."""
    return run - min(96 + run // 8, 8192)

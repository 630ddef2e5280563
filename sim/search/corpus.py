"""The scenarios that reached something new or rare. Feedback fills it, and a source draws on it.

Run n may build only on runs well before it. So its scenario is fixed by the seed alone, however
many workers run ahead and in whatever order they finish.
"""

from msgspec import Struct, field

from slotsim.scenarios.scenario import Scenario
from slotsim.sim.search.steering import Steering
from slotsim.sim.search.yields import Yields

MOST_KEPT = 4096
FIRST_LEAD = 32
"""How many runs may be under way at the start. With more, a short search would learn too late."""


class Corpus(Struct):
    runs: list[int] = []
    """The run that each kept scenario comes from, rising."""
    scenarios: list[Scenario] = []
    opening: list[Scenario] = []
    """What earlier campaigns have kept, to be replayed first."""
    first_replays: int = 0
    """How many of them come before any new run."""
    starting: list[Scenario] = []
    """Those of the engine's starting corpus that suit this campaign, in the order of their runs."""
    urgent_count: int = 0
    """How many of them get most of the first runs. With a base, the others are far from it."""
    yields: Yields = field(default_factory=Yields)
    steering: Steering = field(default_factory=Steering)


def horizon(run: int) -> int:
    """How many runs must be merged before this one is drawn. The lead grows, for large clusters."""
    return run - min(FIRST_LEAD + run // 6, 8192)

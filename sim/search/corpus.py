"""Keep the scenarios that reached something new or rare, and decide what each run tries.

Run n may build only on runs well before it. So its scenario is fixed by the seed alone, however
many workers run ahead and in whatever order they finish.
"""

import bisect

from msgspec import Struct, field

from slotsim.scenarios.generate.dice import Dice, seeded
from slotsim.scenarios.generate.scenarios import draw_scenario, vary, vary_around
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.generate.themes import leaning
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.search.plan import Plan
from slotsim.sim.search.steering import Bearing, Steering

MOST_KEPT = 4096
VARIED_PERCENT, VARIED_PERCENT_WITH_THEMES = 45, 25
THEMED_PERCENT = 70
REDRAWN_PERCENT = 85
"""A shunned scenario is sometimes run all the same, since a new bug may be beside the old one."""
MOST_REDRAWS = 3
UNAIMED_REPLAYS = 128
"""Past these, a search that aims at a change gives only every other run to the opening."""


class Corpus(Struct):
    runs: list[int] = []
    """The run that each kept scenario comes from, rising."""
    scenarios: list[Scenario] = []
    marks: set[int] = set()
    opening: list[Scenario] = []
    """What earlier campaigns have kept, to be replayed first."""
    steering: Steering = field(default_factory=Steering)

    def offer(self, run: int, scenario: Scenario, marks: frozenset[int], *, is_rare: bool) -> None:
        if len(self.runs) < MOST_KEPT and (is_rare or not marks <= self.marks):
            self.marks |= marks
            self.runs.append(run)
            self.scenarios.append(scenario)

    def opening_index(self, run: int, *, aims: bool) -> int | None:
        later = run - UNAIMED_REPLAYS if aims else 0
        index = UNAIMED_REPLAYS + later // 2 if later > 0 else run
        return index if index < len(self.opening) and not (later > 0 and later % 2) else None

    def scenario_for(self, run: int, plan: Plan, space: Space, *, aims: bool) -> Scenario:
        if (index := self.opening_index(run, aims=aims)) is not None:
            return self.opening[index]
        dice = seeded(plan.seed, campaign_run(run, plan))
        bearing = self.steering.bearing_for(horizon(run))
        scenario = self._draw(dice, bearing, run, plan, space)
        for _ in range(MOST_REDRAWS):
            if not (bearing.shuns(scenario, space.geometry) and dice.chance(REDRAWN_PERCENT)):
                break
            scenario = self._draw(dice, bearing, run, plan, space)
        return scenario

    def _draw(self, dice: Dice, bearing: Bearing, run: int, plan: Plan, space: Space) -> Scenario:
        if bearing.aimed and dice.chance(bearing.aimed_percent):
            index, request = dice.weighted(dict(bearing.aimed))
            return vary_around(dice, space, self.scenarios[index], request)
        known = bisect.bisect_left(self.runs, horizon(run))
        if dice.chance(VARIED_PERCENT_WITH_THEMES if plan.themes else VARIED_PERCENT) and known:
            # The later a scenario was kept, the rarer what it reached.
            return vary(dice, space, self.scenarios[max(dice.below(known), dice.below(known))])
        if plan.themes and dice.chance(THEMED_PERCENT):
            space = leaning(dice, space, plan.themes)
        return (plan.draw or draw_scenario)(dice, space)


def horizon(run: int) -> int:
    """How many runs must be merged before this one is drawn. The lead grows, for large clusters."""
    return run - min(96 + run // 8, 8192)


def campaign_run(run: int, plan: Plan) -> int:
    """A shard's run, as numbered in the whole campaign."""
    part, parts = plan.shard
    return run * parts + part - 1

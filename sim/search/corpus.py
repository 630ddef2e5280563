"""Keep the scenarios that reached something new or rare, and decide what each run tries.

Run n may build only on runs well before it. So its scenario is fixed by the seed alone, however
many workers run ahead and in whatever order they finish.
"""

import bisect

from msgspec import Struct

from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario, vary
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.search.plan import Plan

MOST_KEPT = 4096
VARIED_PERCENT = 45


class Corpus(Struct):
    runs: list[int] = []
    """The run that each kept scenario comes from, rising."""
    scenarios: list[Scenario] = []
    marks: set[int] = set()

    def offer(self, run: int, scenario: Scenario, marks: frozenset[int], *, is_rare: bool) -> None:
        if len(self.runs) < MOST_KEPT and (is_rare or not marks <= self.marks):
            self.marks |= marks
            self.runs.append(run)
            self.scenarios.append(scenario)

    def scenario_for(self, run: int, plan: Plan, space: Space) -> Scenario:
        dice = seeded(plan.seed, campaign_run(run, plan))
        known = bisect.bisect_left(self.runs, horizon(run))
        if dice.chance(VARIED_PERCENT) and known:
            # The later a scenario was kept, the rarer what it reached.
            return vary(dice, space, self.scenarios[max(dice.below(known), dice.below(known))])
        return (plan.draw or draw_scenario)(dice, space)


def horizon(run: int) -> int:
    """How many runs must be merged before this one is drawn. The lead grows, for large clusters."""
    return run - min(96 + run // 8, 8192)


def campaign_run(run: int, plan: Plan) -> int:
    """A shard's run, as numbered in the whole campaign."""
    part, parts = plan.shard
    return run * parts + part - 1

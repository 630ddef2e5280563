"""Decide what each run tries: a replay, a variation of a kept scenario, or a fresh one."""

import bisect
from collections.abc import Callable
from typing import Protocol

from slotsim.scenarios.generate.dice import Dice, seeded
from slotsim.scenarios.generate.scenarios import draw_scenario, vary, vary_around
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.generate.themes import leaning
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.search.campaign import Campaign
from slotsim.sim.search.corpus import horizon
from slotsim.sim.search.plan import Plan
from slotsim.sim.search.steering import Bearing

VARIED_PERCENT, VARIED_PERCENT_WITH_THEMES = 45, 25
THEMED_PERCENT = 70
REDRAWN_PERCENT = 85
"""A shunned scenario is sometimes run all the same, since a new bug may be beside the old one."""
MOST_REDRAWS = 3

Fresh = Callable[[Dice, Space], Scenario]


class ScenarioSource(Protocol):
    def scenario_for(self, run: int) -> Scenario:
        """Asked once for each run, in order. It may build only on the runs within its horizon."""

    def is_replay(self, run: int) -> bool:
        """Whether that run's scenario is one that an earlier campaign kept."""


class Draws:
    """Draws from a seed and a campaign's corpus. With a base, it leans towards the change."""

    def __init__(
        self, campaign: Campaign, plan: Plan, space: Space, fresh: Fresh = draw_scenario
    ) -> None:
        self._corpus, self._plan, self._space, self._fresh = campaign.corpus, plan, space, fresh
        self._themes = campaign.comparison.themes if campaign.comparison else {}
        self._later = list(range(self._corpus.first_replays, len(self._corpus.opening)))
        # A short search does not get through them, so each seed and shard has its own order.
        self._later.sort(key=lambda index: seeded(plan.seed, plan.number_of(index)).below(2**30))

    def scenario_for(self, run: int) -> Scenario:
        if (index := self._opening_index(run)) is not None:
            return self._corpus.opening[index]
        dice = seeded(self._plan.seed, self._plan.number_of(run))
        bearing = self._corpus.steering.bearing_for(horizon(run))
        scenario = self._draw(dice, bearing, run)
        for _ in range(MOST_REDRAWS):
            if not (bearing.shuns(scenario, self._space.geometry) and dice.chance(REDRAWN_PERCENT)):
                break
            scenario = self._draw(dice, bearing, run)
        return scenario

    def is_replay(self, run: int) -> bool:
        return self._opening_index(run) is not None

    def _opening_index(self, run: int) -> int | None:
        if run < self._corpus.first_replays:
            return run
        place, is_skipped = divmod(run - self._corpus.first_replays, 2)
        return self._later[place] if place < len(self._later) and not is_skipped else None

    def _draw(self, dice: Dice, bearing: Bearing, run: int) -> Scenario:
        kept, space = self._corpus.scenarios, self._space
        if bearing.aimed and dice.chance(bearing.aimed_percent):
            index, request = dice.weighted(dict(bearing.aimed))
            return vary_around(dice, space, kept[index], request)
        known = bisect.bisect_left(self._corpus.runs, horizon(run))
        if dice.chance(VARIED_PERCENT_WITH_THEMES if self._themes else VARIED_PERCENT) and known:
            # The later a scenario was kept, the rarer what it reached.
            return vary(dice, space, kept[max(dice.below(known), dice.below(known))])
        if self._themes and dice.chance(THEMED_PERCENT):
            space = leaning(dice, space, self._themes)
        return self._fresh(dice, space)

"""Decide what each run tries: a replay, a variation of a kept scenario, or a fresh one."""

import bisect
import math
from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from slotsim.scenarios.generate.dice import Dice, seeded
from slotsim.scenarios.generate.scenarios import draw_scenario, vary, vary_around
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.generate.themes import leaning
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.search.campaign import Campaign
from slotsim.sim.search.corpus import horizon
from slotsim.sim.search.plan import Plan
from slotsim.sim.search.steering import Bearing
from slotsim.sim.search.yields import Leads

VARIED_PERCENT, VARIED_PERCENT_WITH_THEMES = 45, 25
THEMED_PERCENT, THEMED_PERCENT_IF_BROAD = 70, 35
LED_PERCENT = 70
"""Of the variations and of the fresh draws. The others keep the generator's own odds."""
ALONE_PERCENT, JOINED_PERCENT = 30, 25
"""How often the features of a lead get no others, and how often those of a second lead."""
REDRAWN_PERCENT = 85
"""A shunned scenario is sometimes run all the same, since a new bug may be beside the old one."""
MOST_REDRAWS = 3
ROUND_RUNS = 4
"""All but one in so many replay the starting corpus while it is urgent, and one after that."""

Fresh = Callable[[Dice, Space], Scenario]


class ScenarioSource(Protocol):
    def scenario_for(self, run: int) -> Scenario:
        """Asked once for each run, in order. It may build only on the runs within its horizon."""

    def is_replay(self, run: int) -> bool:
        """Whether an earlier campaign kept that run's scenario, here or for a starting corpus."""


class Draws:
    """Draws from a seed and a campaign's corpus. With a base, it leans towards the change."""

    def __init__(
        self, campaign: Campaign, plan: Plan, space: Space, fresh: Fresh = draw_scenario
    ) -> None:
        self._corpus, self._plan, self._space, self._fresh = campaign.corpus, plan, space, fresh
        self._themes = campaign.comparison.themes if campaign.comparison else {}
        self._is_broad = campaign.comparison is not None and campaign.comparison.is_broad
        self._later = list(range(self._corpus.first_replays, len(self._corpus.opening)))
        # A short search does not get through them, so each seed and shard has its own order.
        self._later.sort(key=lambda index: seeded(plan.seed, plan.number_of(index)).below(2**30))

    def scenario_for(self, run: int) -> Scenario:
        if (index := self._opening_index(run)) is not None:
            return self._corpus.opening[index]
        if (index := self._starting_index(run)) is not None:
            return self._corpus.starting[index]
        dice = seeded(self._plan.seed, self._plan.number_of(run))
        bearing = self._corpus.steering.bearing_for(horizon(run))
        scenario = self._draw(dice, bearing, run)
        for _ in range(MOST_REDRAWS):
            if not (bearing.shuns(scenario, self._space.geometry) and dice.chance(REDRAWN_PERCENT)):
                break
            scenario = self._draw(dice, bearing, run)
        return scenario

    def is_replay(self, run: int) -> bool:
        return self._opening_index(run) is not None or self._starting_index(run) is not None

    def _opening_index(self, run: int) -> int | None:
        if run < self._corpus.first_replays:
            return run
        place, is_skipped = divmod(run - self._corpus.first_replays, 2)
        return self._later[place] if place < len(self._later) and not is_skipped else None

    def _starting_index(self, run: int) -> int | None:
        """For a run that the opening leaves free."""
        since = run - self._corpus.first_replays
        rounds, turn = divmod(since - min((since + 1) // 2, len(self._later)), ROUND_RUNS)
        each = ROUND_RUNS - 1
        urgent_rounds = math.ceil(self._corpus.urgent_count / each)
        if rounds < urgent_rounds:
            index, is_its_turn = rounds * each + turn - 1, turn > 0
        else:
            index, is_its_turn = urgent_rounds * (each - 1) + rounds, turn == each
        return index if is_its_turn and index < len(self._corpus.starting) else None

    def _draw(self, dice: Dice, bearing: Bearing, run: int) -> Scenario:
        kept, space = self._corpus.scenarios, self._space
        if bearing.aimed and dice.chance(bearing.aimed_percent):
            index, request = dice.weighted(dict(bearing.aimed))
            return vary_around(dice, space, kept[index], request)
        known = bisect.bisect_left(self._corpus.runs, horizon(run))
        leads, is_narrow = bearing.leads, bool(self._themes) and not self._is_broad
        if dice.chance(VARIED_PERCENT_WITH_THEMES if is_narrow else VARIED_PERCENT) and known:
            if leads.scenarios and dice.chance(LED_PERCENT):
                return vary(dice, space, kept[dice.weighted(dict(leads.scenarios))])
            # The later a scenario was kept, the rarer what it reached.
            return vary(dice, space, kept[max(dice.below(known), dice.below(known))])
        if self._themes and dice.chance(THEMED_PERCENT if is_narrow else THEMED_PERCENT_IF_BROAD):
            space = leaning(dice, space, self._themes)
        elif leads.features and dice.chance(LED_PERCENT):
            space = _following(dice, space, leads)
        return self._fresh(dice, space)


def _following(dice: Dice, space: Space, leads: Leads) -> Space:
    weights = dict(leads.features)
    favoured = space.favoured.union(dice.weighted(weights))
    if dice.chance(JOINED_PERCENT):
        favoured = favoured.union(dice.weighted(weights))
    return replace(space, favoured=favoured, is_spare=dice.chance(ALONE_PERCENT))

"""Learn from each run which scenarios to keep, and where to steer."""

from collections.abc import Sequence
from typing import Protocol

from slotsim.scenarios.generate.geometry import Geometry
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.results import Result
from slotsim.sim.search.campaign import Campaign, Discovery
from slotsim.sim.search.corpus import MOST_KEPT, horizon
from slotsim.sim.search.steering import BEARING_EVERY
from slotsim.sim.search.tally import is_at_old_fault
from slotsim.sim.search.trials import Trial


class Feedback(Protocol):
    def learn(self, run: int, scenario: Scenario, trial: Trial, found: Sequence[Discovery]) -> None:
        """Told of each run in order, once the campaign has counted it."""


class Coverage:
    """Keeps what took a new path, met a rare situation or came near a changed line."""

    def __init__(self, campaign: Campaign, geometry: Geometry) -> None:
        self._corpus, self._reached = campaign.corpus, campaign.reached
        self._changed, self._geometry = campaign.changed, geometry

    def learn(self, run: int, scenario: Scenario, trial: Trial, found: Sequence[Discovery]) -> None:
        steering, merged = self._corpus.steering, run + 1
        if trial.result is not None:
            at_old_fault = is_at_old_fault(trial.result, found)
            steering.see_end(scenario, self._geometry, at_old_fault=at_old_fault)
            self._offer(run, scenario, trial, trial.result)
        if merged % BEARING_EVERY == 0:
            steering.take_bearing(merged, horizon(merged), self._changed)

    def _offer(self, run: int, scenario: Scenario, trial: Trial, result: Result) -> None:
        corpus, is_clean = self._corpus, result.is_clean
        index = len(corpus.scenarios) if len(corpus.scenarios) < MOST_KEPT else -1
        is_aimed = corpus.steering.see_aims(trial.aims, self._changed, index, is_clean=is_clean)
        if is_clean or is_aimed:
            is_rare = any(_is_rare(self._reached[each], run) for each in result.reached)
            marks = trial.marks if is_clean else frozenset()
            corpus.offer(run, scenario, marks, is_rare=is_rare or is_aimed)


def _is_rare(times_reached: int, run: int) -> bool:
    """Reached by under one run in 25, and not yet often enough to have been explored."""
    return times_reached <= min(run // 25, 40)

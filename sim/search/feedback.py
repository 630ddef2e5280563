"""Learn from each run which scenarios to keep, and where to steer."""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from slotsim.scenarios.generate.features import features_of
from slotsim.scenarios.generate.geometry import Geometry
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.results import Result
from slotsim.sim.search.campaign import Campaign, Discovery
from slotsim.sim.search.corpus import MOST_KEPT, horizon
from slotsim.sim.search.marks import BRANCH_WEIGHT, cost_of, mark_of
from slotsim.sim.search.steering import runs_between_bearings
from slotsim.sim.search.tally import is_at_old_fault
from slotsim.sim.search.trials import Trial

_FAILURE_TIMES = 6
"""A failing run is made again several times, to explain, name and judge it."""
_CHANGE_WEIGHT, _LEAST_LINE_WEIGHT = 4096 * BRANCH_WEIGHT, 2 * BRANCH_WEIGHT
"""The changed lines share the first, so that a few of them count as much as all other code."""


class Feedback(Protocol):
    def learn(self, run: int, scenario: Scenario, trial: Trial, found: Sequence[Discovery]) -> None:
        """Told of each run in order, once the campaign has counted it."""


class Coverage:
    """Keeps what took a new branch or an old one in a new state, or came near a changed line."""

    def __init__(self, campaign: Campaign, geometry: Geometry) -> None:
        self._corpus, self._reached = campaign.corpus, campaign.reached
        self._changed, self._geometry = campaign.changed, geometry
        lines = campaign.comparison.lines if campaign.comparison else ()
        line_weight = max(_CHANGE_WEIGHT // max(len(lines), 1), _LEAST_LINE_WEIGHT)
        self._changed_marks = {
            statement: (-number, count * line_weight)
            for number, (statement, count) in enumerate(
                Counter(line.statement for line in lines).items(), 1
            )
        }

    def learn(self, run: int, scenario: Scenario, trial: Trial, found: Sequence[Discovery]) -> None:
        corpus, merged = self._corpus, run + 1
        if trial.result is not None:
            at_old_fault = is_at_old_fault(trial.result, found)
            corpus.steering.see_end(scenario, self._geometry, at_old_fault=at_old_fault)
            self._offer(run, scenario, trial, trial.result)
        if merged % (between := runs_between_bearings(merged)) == 0:
            leads = corpus.yields.leads(between // 2)
            corpus.steering.take_bearing(merged, horizon(merged), self._changed, leads)

    def _offer(self, run: int, scenario: Scenario, trial: Trial, result: Result) -> None:
        corpus, is_clean = self._corpus, result.is_clean
        features, cost = features_of(scenario), cost_of(scenario, result)
        marks = trial.marks | {mark_of(f"has {each}"): BRANCH_WEIGHT for each in features}
        marks.update(self._changed_marks[each] for each in trial.ran & self._changed_marks.keys())
        corpus.yields.see(marks, features, cost if is_clean else cost * _FAILURE_TIMES)
        index = len(corpus.scenarios) if len(corpus.scenarios) < MOST_KEPT else -1
        is_wanted = corpus.steering.see_aims(trial.aims, self._changed, index, is_clean=is_clean)
        if is_clean and index >= 0:
            is_wanted |= corpus.yields.offer(index, marks, cost)
            is_wanted |= any(_is_rare(self._reached[each], run) for each in result.reached)
        if is_wanted:
            corpus.runs.append(run)
            corpus.scenarios.append(scenario)


def _is_rare(times_reached: int, run: int) -> bool:
    """Reached by under one run in 25, and not yet often enough to have been explored."""
    return times_reached <= min(run // 25, 40)

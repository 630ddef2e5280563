"""Search one engine for the log's symptom."""

import functools
from collections import deque
from collections.abc import Sequence

from msgspec.structs import replace

from slotsim.backend.registry import record_of
from slotsim.backend.releases import locate
from slotsim.scenarios.generate.dice import Dice
from slotsim.scenarios.generate.scenarios import draw_scenario, fitted
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.logs.reading import Boot
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.novelty.likeness import identity
from slotsim.sim.novelty.oracle import Seeking
from slotsim.sim.repro.confirm import Confirmer
from slotsim.sim.repro.records import Reproduction
from slotsim.sim.repro.resize import for_pages
from slotsim.sim.repro.scaling import spaces_for
from slotsim.sim.repro.setting import Setting
from slotsim.sim.repro.symptom import resembles
from slotsim.sim.search.budget import Budget
from slotsim.sim.search.campaign import Campaign, new_campaign
from slotsim.sim.search.consumers import Progress, consume, saving
from slotsim.sim.search.feedback import Coverage
from slotsim.sim.search.loop import search
from slotsim.sim.search.plan import Plan, space_for
from slotsim.sim.search.source import Draws, Fresh, ScenarioSource
from slotsim.sim.workers.protocol import Workers


def hunt(
    workers: Workers,
    boot: Boot,
    setting: Setting,
    plan: Plan,
    progress: Progress,
    *,
    first: tuple[Scenario, ...] = (),
) -> tuple[Campaign, list[Reproduction]]:
    """Search within the plan's budget, starting with the traffic of the `first` scenarios."""
    campaign = new_campaign(workers, plan.seed)
    page_size = setting.values.get("page_size", 1)
    first = tuple(each for scenario in first for each in for_pages(scenario, page_size))
    spaces = [space_for(workers, space) for space in spaces_for(boot, setting)]
    source = _Alternating([Draws(campaign, plan, each, _drawing(deque(first))) for each in spaces])
    feedback = Coverage(campaign, spaces[0].geometry)
    engine = workers.target.engine
    folder = locate(record_of(workers.target), engine) if engine else None
    oracle = Seeking(functools.partial(resembles, boot.symptom, folder=folder))
    # A scenario that fails only in small pools may not be the log's fault, so the search goes on.
    budget = Budget(replace(plan, keep_going=True))
    events = search(source, feedback, oracle, budget, workers=workers, campaign=campaign)
    # The spaces hold the same keys, and that is all that shrinking asks of one.
    confirmer = Confirmer(workers, boot, setting, spaces[0], oracle)
    events = confirmer.confirming(events, budget, keep_going=plan.keep_going)
    consume(saving(events, campaign, workers.target, plan.out), campaign, progress)
    for found in campaign.new:
        if identity(found.finding) not in confirmer.best:
            found.standing = "other"  # What else its run broke contradicts the log.
    return campaign, sorted(confirmer.best.values(), key=lambda each: each.at_log_sizes is None)


class _Alternating:
    """Gives its sources one run each, round and round."""

    def __init__(self, sources: Sequence[ScenarioSource]) -> None:
        self._sources = sources

    def scenario_for(self, run: int) -> Scenario:
        return self._sources[run % len(self._sources)].scenario_for(run)

    def is_replay(self, run: int) -> bool:
        return False


def _drawing(opening: deque[Scenario]) -> Fresh:
    def draw(dice: Dice, space: Space) -> Scenario:
        while opening:
            if scenario := fitted(opening.popleft(), space):
                return scenario
        return draw_scenario(dice, space)

    return draw

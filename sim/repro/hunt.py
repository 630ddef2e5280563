"""Search one engine for the log's symptom, then try what is found at the log's own sizes."""

import functools
from collections import deque
from collections.abc import Callable

from msgspec.structs import asdict, replace

from slotsim.backend.registry import record_of
from slotsim.errors import ScenarioError
from slotsim.scenarios.generate.dice import Dice
from slotsim.scenarios.generate.scenarios import draw_scenario, fitted
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.logs.reading import Boot
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.dispatch import run_with
from slotsim.sim.novelty.likeness import identity, with_cause
from slotsim.sim.novelty.oracle import Seeking
from slotsim.sim.repro.records import Reproduction
from slotsim.sim.repro.resize import at_sizes
from slotsim.sim.repro.scaling import sizes_of, spaces_for
from slotsim.sim.repro.setting import Setting
from slotsim.sim.repro.symptom import resembles, symptom_in
from slotsim.sim.search.campaign import Campaign, Discovery, joined
from slotsim.sim.search.fuzz import Progress, fuzz
from slotsim.sim.search.plan import Plan
from slotsim.sim.workers.protocol import Workers

_MOST_SEARCHES = 4
_SEEDS_APART = 1_000_003


def hunt(
    workers: Workers,
    boot: Boot,
    setting: Setting,
    plan: Plan,
    progress: Progress,
    *,
    first: tuple[Scenario, ...] = (),
) -> tuple[Campaign, list[Reproduction]]:
    """Search within the plan's budget, starting with the traffic of the `first` scenarios.

    A scenario that fails only in small pools may not be the log's fault, so the search goes on.
    """
    campaigns: list[Campaign] = []
    matches: list[Reproduction] = []
    spaces = deque(spaces_for(boot, setting))
    oracle = Seeking(functools.partial(resembles, boot.symptom))
    while spaces and len(campaigns) < _MOST_SEARCHES:
        share = _share_of_budget(plan, campaigns, len(spaces))
        if share is None:
            break
        space = spaces.popleft()
        opening = deque(first if len(campaigns) < 2 else ())
        share = replace(share, space=space, draw=_drawing(opening))
        campaign = fuzz(workers, share, progress, oracle)
        campaigns.append(campaign)
        if campaign.new:
            spaces.append(space)
        for discovery in campaign.new:
            if symptom_in(boot.symptom, discovery.result.findings) is None:
                discovery.standing = "other"
                continue
            large = None
            try:
                if not campaign.interrupted:
                    large = _confirm(workers, boot, setting, discovery)
            except KeyboardInterrupt:  # Large pools are slow, and the small scenario still stands.
                campaign.interrupted = True
            matches.append(
                Reproduction(**asdict(discovery), target=workers.target, at_log_sizes=large)
            )
        if campaign.interrupted or any(match.at_log_sizes for match in matches):
            break
    # One for each cause, and those that are confirmed first.
    ranked = sorted(matches, key=lambda match: match.at_log_sizes is None)
    best = {identity(match.finding): match for match in reversed(ranked)}
    matches = [match for match in ranked if best[identity(match.finding)] is match]
    return joined(campaigns), matches


def _share_of_budget(plan: Plan, earlier: list[Campaign], parts: int) -> Plan | None:
    runs = time_s = None
    if plan.runs is not None:
        runs = -((sum(each.runs for each in earlier) - plan.runs) // parts)
    if plan.time_s is not None:
        time_s = (plan.time_s - sum(each.seconds for each in earlier)) / parts
    if earlier and any(left is not None and left <= 0 for left in (runs, time_s)):
        return None
    return replace(plan, runs=runs, time_s=time_s, seed=plan.seed + _SEEDS_APART * len(earlier))


def _drawing(opening: deque[Scenario]) -> Callable[[Dice, Space], Scenario]:
    def draw(dice: Dice, space: Space) -> Scenario:
        while opening:
            if scenario := fitted(opening.popleft(), space):
                return scenario
        return draw_scenario(dice, space)

    return draw


def _confirm(workers: Workers, boot: Boot, setting: Setting, small: Discovery) -> Discovery | None:
    for scenario in at_sizes(small.scenario, sizes_of(setting), record_of(workers.target).geometry):
        try:
            result = run_with(workers, scenario)
        except ScenarioError:
            continue  # The sizes that were drawn need not suit those that the log gives.
        finding = symptom_in(boot.symptom, result.findings)
        if finding and with_cause(small.finding, result.findings):
            return Discovery(finding=finding, scenario=scenario, result=result)
    return None

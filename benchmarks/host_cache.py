"""What SGLang's host cache adds to a checked step, and what a long search with it finds.

    python benchmarks/host_cache.py cost
    python benchmarks/host_cache.py search [SEED [PROCESSOR_MINUTES [RELEASE]]]

The search has the host cache in every run, and no store. It goes on past each finding, and saves
those that are no listed fault, unshrunk.
"""

import sys
import time

import processor_time

from slotsim.backend import loading
from slotsim.backend.protocol import Target
from slotsim.errors import ScenarioError
from slotsim.invariants.situations import OF_HOST_CACHE
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.settings import HOST_CACHE
from slotsim.scenarios.writer import with_settings
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.project import Project
from slotsim.sim.runner import execute
from slotsim.sim.search.campaign import Campaign
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import Plan, holding, space_for
from slotsim.sim.workers.inline import InlineWorkers
from slotsim.sim.workers.start import start_workers

RELEASE = "1.0.1"
HOST_ONLY = holding({HOST_CACHE: True, "store": False})
SCENARIO_COUNT = 40


def cost() -> None:
    """The two sides take turns at going first, so that a warm cache favours neither."""
    target = Target(backend="sglang", engine=RELEASE)
    engine = loading.load(target)
    space = space_for(InlineWorkers(target, engine), HOST_ONLY)
    steps, seconds, count = {True: 0, False: 0}, {True: 0.0, False: 0.0}, 0
    for run in range(SCENARIO_COUNT):
        drawn, sides = draw_scenario(seeded(0, run), space), []
        try:
            for has_host in (True, False)[:: 1 if run % 2 else -1]:
                scenario = with_settings(drawn, {HOST_CACHE: has_host})
                started = time.process_time()
                sides.append((has_host, execute(scenario, engine), time.process_time() - started))
        except ScenarioError:
            continue  # It evicts from a host pool, which the other side has not.
        if run and not any(result.findings for _, result, _ in sides):
            count += 1
            for has_host, result, spent_s in sides:
                steps[has_host] += result.steps
                seconds[has_host] += spent_s
    ours, plain = (steps[side] / seconds[side] for side in (True, False))
    print(f"{count} scenarios: {ours:,.0f} steps/s, {plain:,.0f} without, {plain / ours:.2f}x")


def search(seed: str = "0", minutes: str = "15", release: str = RELEASE) -> None:
    processor_time.adopt_orphans()
    target = Target(backend="sglang", engine=release)

    def watch(_campaign: Campaign, _event: object) -> None:
        if processor_time.of_children_s() > 60 * float(minutes):
            raise KeyboardInterrupt

    plan = Plan(seed=int(seed), runs=10**6, keep_going=True, shrink=False, space=HOST_ONLY)
    with start_workers(target, 1) as workers:
        oracle = Oracle(target, Project(allow_known=True))
        campaign = fuzz(workers, plan, watch, oracle=oracle)
    print(f"{campaign.runs:,} runs, {campaign.steps:,} steps, {campaign.refused_runs} refused")
    print({situation: campaign.reached.get(situation, 0) for situation in OF_HOST_CACHE})
    for found in campaign.discoveries:
        print(f"{found.hits} runs: {found.finding.name or f'UNLISTED, {found.path}'}")
    for trouble in campaign.troubles:
        print(f"ERROR, {trouble.path}: {trouble.message}")


if __name__ == "__main__":
    {"cost": cost, "search": search}[sys.argv[1]](*sys.argv[2:])

"""What SGLang's host cache adds to a checked step, and what a long search with it finds.

    python benchmarks/host_cache.py cost
    python benchmarks/host_cache.py search [SEED [PROCESSOR_MINUTES [RELEASE]]]

The search has the host cache in every run, and no store. It goes on past each finding, and saves
those that are no listed fault, unshrunk.
"""

import sys

import processor_time
from switch_cost import cost_text, timed_pairs

from slotsim.backend.protocol import Target
from slotsim.invariants.situations import OF_HOST_CACHE
from slotsim.scenarios.settings import HOST_CACHE
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.project import Project
from slotsim.sim.search.campaign import Campaign
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import Plan, holding
from slotsim.sim.workers.start import start_workers

RELEASE = "1.0.1"
HOST_ONLY = holding({HOST_CACHE: True, "store": False})
SCENARIO_COUNT = 40


def cost() -> None:
    """The first pair also pays for imports, and one that fails ends early."""
    target = Target(backend="sglang", engine=RELEASE)
    _, *pairs = timed_pairs(target, HOST_ONLY, HOST_CACHE, SCENARIO_COUNT)
    print(cost_text([each for each in pairs if not any(run.findings for run, _ in each.values())]))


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

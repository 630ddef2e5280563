"""A search of SGLang for some processor minutes, which goes on past each finding."""

from collections.abc import Iterable

import processor_time

from slotsim.backend.protocol import Target
from slotsim.scenarios.generate.space import Space
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.project import Project
from slotsim.sim.search.campaign import Campaign
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import Plan
from slotsim.sim.workers.start import start_workers


def long_search(
    release: str, space: Space, situations: Iterable[str], seed: int, minutes: float
) -> None:
    """It saves the findings that are no listed fault, unshrunk."""
    processor_time.adopt_orphans()
    target = Target(backend="sglang", engine=release)

    def watch(_campaign: Campaign, _event: object) -> None:
        if processor_time.of_children_s() > 60 * minutes:
            raise KeyboardInterrupt

    plan = Plan(seed=seed, runs=10**6, keep_going=True, shrink=False, space=space)
    with start_workers(target, 1) as workers:
        oracle = Oracle(target, Project(allow_known=True))
        campaign = fuzz(workers, plan, watch, oracle=oracle)
    print(f"{processor_time.of_children_s() / 60:.1f} processor minutes")
    print(f"{campaign.runs:,} runs, {campaign.steps:,} steps, {campaign.refused_runs} refused")
    print({situation: campaign.reached.get(situation, 0) for situation in situations})
    for found in campaign.discoveries:
        print(f"{found.hits} runs: {found.finding.name or f'UNLISTED, {found.path}'}")
    for trouble in campaign.troubles:
        print(f"ERROR, {trouble.path}: {trouble.message}")

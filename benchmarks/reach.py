"""How many of an engine's give-backs a default search executes, and how soon.

    python benchmarks/reach.py sglang|vllm [--runs 3000] [--minutes N] [--no-corpus]

A search's first runs do not depend on how many follow. So one that `--minutes` of processor time
cut short gives a lower bound. It fails if a give-back runs that is marked as behind a feature.
"""

import argparse
import sys

import processor_time

from slotsim.backend.protocol import Target
from slotsim.backend.registry import record_named
from slotsim.reports.reach import by_feature, reach_line
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.project import Project
from slotsim.sim.reach.sources import Sources
from slotsim.sim.search.campaign import Campaign
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import Plan
from slotsim.sim.workers.start import start_workers

EVERY_RUNS = 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=("sglang", "vllm"))
    parser.add_argument("--runs", type=int, default=3000)
    parser.add_argument("--minutes", type=float, default=float("inf"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--no-corpus", action="store_true")
    asked = parser.parse_args()
    target = Target(backend=asked.engine, engine=record_named(asked.engine).releases[-1])
    sources, shown = Sources(target), {0}
    processor_time.adopt_orphans()

    def watch(campaign: Campaign, _event: object) -> None:
        if campaign.runs % EVERY_RUNS or campaign.runs in shown:
            return
        shown.add(campaign.runs)
        minutes, line = (
            processor_time.spent_s() / 60,
            reach_line(sources.reach_of(campaign.branches)),
        )
        runs = f"{campaign.runs:,} runs ({campaign.corpus_runs} of the corpus)"
        print(f"{runs}, {minutes:.1f} processor minutes: {line}", flush=True)
        if minutes > asked.minutes:
            raise KeyboardInterrupt

    plan = Plan(
        seed=asked.seed,
        runs=asked.runs,
        keep_going=True,
        shrink=False,
        with_corpus=not asked.no_corpus,
    )
    with start_workers(target, asked.workers) as workers:
        campaign = fuzz(workers, plan, watch, Oracle(target, Project(allow_known=True)))
    reach = sources.reach_of(campaign.branches)
    print(f"In all, {campaign.runs:,} runs {reach_line(reach)}")
    print("not reached:", *(each.site for each in reach.missed if not each.behind), sep="\n  ")
    for feature, sites in by_feature(reach):
        print(f"{len(sites)} behind {feature}")
    for found in campaign.discoveries:
        print(f"{found.hits} runs: {found.finding.name or f'UNLISTED, {found.path}'}")
    for trouble in campaign.troubles:
        print(f"ERROR, {trouble.path}: {trouble.message}")
    if wrong := [each.site for each in reach.give_backs if each.has_run and each.behind]:
        sys.exit(f"These ran, though they are marked as behind a feature: {', '.join(wrong)}")


if __name__ == "__main__":
    main()

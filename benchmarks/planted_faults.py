"""How soon a blind fuzzer with default settings finds each planted fault, and how far it shrinks.

python benchmarks/planted_faults.py [SEED_COUNT [FAULT...]]

Seconds are processor time, of the search and its worker, until the finding.
"""

import statistics
import sys

from processor_time import spent_s

from slotsim.backend import targets
from slotsim.backend.protocol import Target
from slotsim.scenarios.reader import planted_specimen_names, read_specimen
from slotsim.sim.search.campaign import Campaign
from slotsim.sim.search.events import Found, SearchEvent
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import Plan
from slotsim.sim.workers.protocol import Workers
from slotsim.sim.workers.start import start_workers

MOST_RUNS = 5000
"""Not a time, which other work on the machine would cut short."""


def timed_search(workers: Workers, seed: int) -> tuple[Campaign, float]:
    marks_s = [spent_s()]

    def see(_: Campaign, event: SearchEvent) -> None:
        if isinstance(event, Found):
            marks_s.append(spent_s())

    campaign = fuzz(workers, Plan(seed=seed, runs=MOST_RUNS, out=None), see)
    marks_s.append(spent_s())
    return campaign, marks_s[1] - marks_s[0]


def measure(target: Target, seed_count: int) -> str:
    with start_workers(target, 1) as workers:
        searches = [timed_search(workers, seed) for seed in range(seed_count)]
    campaigns, seconds = zip(*searches, strict=True)
    found = [campaign.new[0] for campaign in campaigns if campaign.new]
    return (
        f"{len(found)}/{seed_count} | {statistics.median(seconds):.2f} | {max(seconds):.2f} | "
        f"{statistics.median(campaign.runs for campaign in campaigns):.0f} | "
        f"{max((len(discovery.scenario.events) for discovery in found), default=0)}"
    )


def main(seed_count: str = "9", *names: str) -> None:
    print("| fault | found | median s | slowest s | median runs | most events after shrinking |")
    print("|---|---|---|---|---|---|")
    for name in names or planted_specimen_names():
        # Only the backend and the fault's name come from the specimen. The search never sees it.
        target = targets.choose(read_specimen(name).scenario.replay)
        print(f"| `{name}` | {measure(target, int(seed_count))} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""How soon `fuzz --base GREEN` finds each fixed bug of the host cache on its last red release.

    python benchmarks/host_cache_bugs.py [SEED_COUNT [SPECIMEN...]]

The search has default settings, starts from no specimen, and keeps going past other findings. A
finding counts if it is new against the base and has the bug's name, which it gets only if the bug's
listed cure ends it. All processor time counts, judging too. To compare the releases, load them and
try the listed faults on both is done once, and its time is added to each seed's.
"""

import sys

from processor_time import adopt_orphans, spent_s

from slotsim.backend.protocol import Target
from slotsim.backend.sglang.record import RECORD
from slotsim.sim.gate.base import Sides, find_sides
from slotsim.sim.novelty.differential import Differential
from slotsim.sim.novelty.known import published_faults
from slotsim.sim.project import Project
from slotsim.sim.search.campaign import Campaign
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import Plan
from slotsim.sim.search.trials import states_of
from slotsim.sim.workers.protocol import Workers
from slotsim.sim.workers.start import start_sides

LIMIT_S = 360
BUGS = ("load-back-unfenced", "cow-before-load-back", "store-source-split")


def time_to_find(
    name: str, sides: Sides, red: Workers, green: Workers, seed: int, start_s: float
) -> str:
    began_s, outcome = spent_s() - start_s, "missed"

    def watch(campaign: Campaign, _event: object) -> None:
        nonlocal outcome
        used_s = spent_s() - began_s
        if used_s > LIMIT_S or any(found.finding.name == name for found in campaign.new):
            outcome = f"{'missed' if used_s > LIMIT_S else round(used_s)} ({campaign.runs})"
            raise KeyboardInterrupt

    plan = Plan(seed=seed, runs=10**6, keep_going=True, shrink=False, out=None)
    fuzz(red, plan, watch, Differential(sides, lambda: red, lambda: green, Project()))
    return outcome


def main(seed_count: str = "5", *names: str) -> None:
    adopt_orphans()
    print("| bug | release | to start | processor seconds (and runs) to find, by seed |")
    print("|---|---|---|---|")
    for name in names or BUGS:
        fixed, began_s = RECORD.specimens_fixed_in[name], spent_s()
        broken = RECORD.releases[RECORD.releases.index(fixed) - 1]
        sides = find_sides(fixed, Target(backend="sglang", engine=broken))
        with start_sides(sides, 1) as (red, green):
            for workers in (red, green):
                states_of(workers, published_faults(sides.base))
            start_s = spent_s() - began_s
            print(f"| `{name}` | {broken} | {start_s:.0f} |", end="", flush=True)
            for seed in range(int(seed_count)):
                outcome = time_to_find(name, sides, red, green, seed, start_s)
                print(f"{',' * bool(seed)} {outcome}", end="", flush=True)
        print(" |")


if __name__ == "__main__":
    main(*sys.argv[1:])

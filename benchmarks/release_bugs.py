"""How soon a blind fuzzer on two cores finds each published bug on its last red release.

    python benchmarks/release_bugs.py [SEED_COUNT [SPECIMEN...]]

The search has default settings and keeps going past other findings. The specimen only judges it:
a finding counts if it has the specimen's cause and its scenario passes on the next release.
"""

import sys

from slotsim.backend.protocol import Target
from slotsim.backend.sglang.releases import RELEASES
from slotsim.scenarios.reader import read_specimen
from slotsim.sim.search.campaign import Campaign
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import Plan
from slotsim.sim.session import run_with
from slotsim.sim.specimens import FIRST_GREEN_RELEASE
from slotsim.sim.workers.protocol import Workers
from slotsim.sim.workers.start import start_workers

LIMIT_S = 180


def seconds_to_find(name: str, red: Workers, green: Workers, seed: int) -> str:
    sought = run_with(red, read_specimen(name).scenario).findings[0].cause
    judged = set()
    found_after = "missed"

    def watch(campaign: Campaign, _phase: str) -> None:
        nonlocal found_after
        for discovery in campaign.new:
            if discovery.finding.cause == sought and id(discovery.result) not in judged:
                judged.add(id(discovery.result))
                if not run_with(green, discovery.scenario).findings:
                    found_after = f"{campaign.seconds:.0f} ({campaign.runs})"
                    raise KeyboardInterrupt

    fuzz(red, Plan(seed=seed, time_s=LIMIT_S, keep_going=True, shrink=False, out=None), watch)
    return found_after


def main(seed_count: str = "5", *names: str) -> None:
    print("| bug | release | seconds (and runs) to find, by seed |")
    print("|---|---|---|")
    for name in names or FIRST_GREEN_RELEASE:
        fixed = FIRST_GREEN_RELEASE[name]
        broken = RELEASES[RELEASES.index(fixed) - 1]
        with (
            start_workers(Target(backend="sglang", engine=broken), 2) as red,
            start_workers(Target(backend="sglang", engine=fixed), 1) as green,
        ):
            times = [seconds_to_find(name, red, green, seed) for seed in range(int(seed_count))]
        print(f"| `{name}` | {broken} | {', '.join(times)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

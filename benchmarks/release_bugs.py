"""How soon a blind fuzzer on two cores finds each published bug on its last red release.

    python benchmarks/release_bugs.py [SEED_COUNT [SPECIMEN...]]

The search has default settings and keeps going past other findings. The specimen only judges it:
a reported scenario counts if it has the specimen's kind, pool and station, and on the next release
has not. It is judged without mixed chunks, whose own bug looks the same and went in 0.5.22 too.
"""

import sys

from slotsim.backend.protocol import Target
from slotsim.backend.sglang.record import RECORD
from slotsim.scenarios.reader import read_specimen
from slotsim.scenarios.writer import with_settings
from slotsim.sim.dispatch import run_with
from slotsim.sim.results import Result
from slotsim.sim.search.campaign import Campaign
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import Plan
from slotsim.sim.workers.protocol import Workers
from slotsim.sim.workers.start import start_workers

LIMIT_S = 180


def symptoms(result: Result) -> set[tuple[str, ...]]:
    return {finding.cause[:3] for finding in result.findings}


def seconds_to_find(name: str, red: Workers, green: Workers, seed: int) -> str:
    sought = symptoms(run_with(red, read_specimen(name).scenario))
    judged = set()
    found_after = "missed"

    def watch(campaign: Campaign, _event: object) -> None:
        nonlocal found_after
        for discovery in campaign.new:
            if symptoms(discovery.result) & sought and discovery.result.digest not in judged:
                judged.add(discovery.result.digest)
                plain = with_settings(discovery.scenario, {"enable_mixed_chunk": False})
                before, after = (symptoms(run_with(each, plain)) for each in (red, green))
                if before & sought and not after & sought:
                    found_after = f"{campaign.seconds:.0f} ({campaign.runs})"
                    raise KeyboardInterrupt

    fuzz(red, Plan(seed=seed, time_s=LIMIT_S, keep_going=True, shrink=False, out=None), watch)
    return found_after


def main(seed_count: str = "5", *names: str) -> None:
    print("| bug | release | seconds (and runs) to find, by seed |")
    print("|---|---|---|")
    for name in names or RECORD.specimens_fixed_in:
        fixed = RECORD.specimens_fixed_in[name]
        broken = RECORD.releases[RECORD.releases.index(fixed) - 1]
        with (
            start_workers(Target(backend="sglang", engine=broken), 2) as red,
            start_workers(Target(backend="sglang", engine=fixed), 1) as green,
        ):
            times = [seconds_to_find(name, red, green, seed) for seed in range(int(seed_count))]
        print(f"| `{name}` | {broken} | {', '.join(times)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

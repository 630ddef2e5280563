"""What SGLang's host cache adds to a checked step, and what a long search with it finds.

    python benchmarks/host_cache.py cost
    python benchmarks/host_cache.py search [SEED [PROCESSOR_MINUTES [RELEASE]]]

The search has the host cache in every run, and no store. It goes on past each finding, and saves
those that are no listed fault, unshrunk.
"""

import sys

from long_search import long_search
from switch_cost import cost_text, timed_pairs

from slotsim.backend.protocol import Target
from slotsim.invariants.situations import OF_HOST_CACHE
from slotsim.scenarios.settings import HOST_CACHE
from slotsim.sim.search.plan import holding

RELEASE = "1.0.1"
HOST_ONLY = holding({HOST_CACHE: True, "store": False})
SCENARIO_COUNT = 40


def cost() -> None:
    """The first pair also pays for imports, and one that fails ends early."""
    target = Target(backend="sglang", engine=RELEASE)
    _, *pairs = timed_pairs(target, HOST_ONLY, HOST_CACHE, SCENARIO_COUNT)
    print(cost_text([each for each in pairs if not any(run.findings for run, _ in each.values())]))


def search(seed: str = "0", minutes: str = "15", release: str = RELEASE) -> None:
    long_search(release, HOST_ONLY, OF_HOST_CACHE, int(seed), float(minutes))


if __name__ == "__main__":
    {"cost": cost, "search": search}[sys.argv[1]](*sys.argv[2:])

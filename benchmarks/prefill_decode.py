"""Two SGLang servers: the matrix of releases, what a checked step costs, and a long search.

    python benchmarks/prefill_decode.py matrix [RELEASE...]
    python benchmarks/prefill_decode.py cost
    python benchmarks/prefill_decode.py search [SEED [PROCESSOR_MINUTES [RELEASE]]]

`matrix` runs each model kind on both loops, and each case of the tests, and exits 1 on a problem.
`cost` runs drawn scenarios on two servers, and the same traffic on one.
"""

import functools
import itertools
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from disaggregation.cases import CASES, CHUNKS, RADIX, Case
from long_search import long_search
from switch_cost import cost_text, timed_pairs

from slotsim.backend.protocol import Target
from slotsim.backend.sglang.record import RECORD
from slotsim.invariants.situations import OF_WIRE
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.dispatch import run_with
from slotsim.sim.novelty.known import published_faults
from slotsim.sim.search.plan import holding
from slotsim.sim.workers.start import start_workers

RELEASE = "1.0.1"
TWO_SERVERS = holding({"disaggregated": True})
SCENARIO_COUNT = 30


def _matrix_runs(*, has_rust: bool) -> list[tuple[str, Case, Scenario]]:
    runs = [
        (name, case, case.scenario({"races": ["forward", "load"]} if "host cache" in name else {}))
        for name, case in CASES.items()
    ]
    for model, overlaps in itertools.product(("full", "swa", "mamba"), (False, True)):
        sim = {"model": model, "tree_core": "rust" if has_rust and overlaps else "python"}
        decode = RADIX if model == "full" or (model == "mamba" and has_rust) else {}
        scenario = CHUNKS.scenario(sim, disable_overlap_schedule=not overlaps, decode=decode)
        runs.append((f"{model}, {'overlapped' if overlaps else 'normal'}", CHUNKS, scenario))
    return runs


def problem_count(release: str) -> int:
    target, problems, listed = Target(backend="sglang", engine=release), [], []
    place = RECORD.releases.index(release)
    with start_workers(target, 1) as workers:
        runs = _matrix_runs(has_rust="rust" in workers.features.tree_cores)
        run = functools.partial(run_with, workers, faults=published_faults(target))
        for name, case, scenario in runs:
            result = run(scenario)
            if result.findings and result.findings[0].name:
                listed.append(result.findings[0].name)
            elif result.findings or place >= RECORD.releases.index(case.since):
                problems += [f"  {name}: {each}" for each in case.problems(result)]
    print(f"{release}: {len(runs)} runs, listed faults {listed}, {len(problems)} problems")
    print(*problems, sep="\n", end="\n" * bool(problems), flush=True)
    return len(problems)


def matrix(*releases: str) -> bool:
    return sum(map(problem_count, releases or RECORD.releases)) > 0


def cost() -> None:
    """The first pair also pays for imports, and one that fails ends early."""
    target = Target(backend="sglang", engine=RELEASE)
    _, *pairs = timed_pairs(target, TWO_SERVERS, "disaggregated", SCENARIO_COUNT)
    clean = [each for each in pairs if not any(run.findings for run, _ in each.values())]
    two, one = (sum(each[is_on][1] for each in clean) for is_on in (True, False))
    print(f"{cost_text(clean)}; a whole scenario takes {two / one:.2f}x")


def search(seed: str = "0", minutes: str = "30", release: str = RELEASE) -> None:
    long_search(release, TWO_SERVERS, OF_WIRE, int(seed), float(minutes))


if __name__ == "__main__":
    sys.exit({"matrix": matrix, "cost": cost, "search": search}[sys.argv[1]](*sys.argv[2:]))

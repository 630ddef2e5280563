"""Run each of the store's test cases on each release, with the kinds of model in turn.

    python benchmarks/store_cases.py [--all] [RELEASE...]

With --all, every case runs on every kind. A case in which the store raises is left out before the
release that catches it. Exits 1 if any case has a finding or does not reach its situations.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from store.cases import CASES

from slotsim.backend.protocol import Target
from slotsim.backend.sglang.record import RECORD
from slotsim.sim.dispatch import run_with
from slotsim.sim.workers.start import start_workers

MODELS = ("full", "mamba", "swa", "mla", "swa+mamba", "mla+mamba")
CATCHES_ERRORS = "0.5.22"


def problem_count(release: str, *, is_all: bool) -> int:
    place, run_count, problems = RECORD.releases.index(release), 0, []
    catches = place >= RECORD.releases.index(CATCHES_ERRORS)
    cases = {name: case for name, case in CASES.items() if catches or "raises" not in name}
    with start_workers(Target(backend="sglang", engine=release), 1) as workers:
        for turn, (name, case) in enumerate(cases.items(), place):
            for model in MODELS if is_all else [MODELS[turn % len(MODELS)]]:
                run_count += 1
                scenario = case.scenario(model=model, store_zero_copy=(turn + run_count) % 3 > 0)
                found = case.problems(run_with(workers, scenario))
                problems += [f"  {name}, {model}: {each}" for each in found]
    print(f"{release}: {run_count} runs, {len(problems)} problems", *problems, sep="\n", flush=True)
    return len(problems)


def main(*words: str) -> bool:
    releases = [word for word in words if word != "--all"] or RECORD.releases
    return sum(problem_count(release, is_all="--all" in words) for release in releases) > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

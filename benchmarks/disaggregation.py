"""Two SGLang servers: the matrix of releases, and what a checked step costs.

    python benchmarks/disaggregation.py matrix [RELEASE...]
    python benchmarks/disaggregation.py cost

`matrix` runs each model kind on both loops, and each case of the tests, and exits 1 on a problem.
`cost` runs drawn scenarios on two servers, and the same traffic on one.
"""

import functools
import itertools
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from disaggregation.cases import CASES, CHUNKS, RADIX, Case

from slotsim.backend import loading
from slotsim.backend.protocol import Engine, Target
from slotsim.backend.sglang.record import RECORD
from slotsim.errors import ScenarioError
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.servers import on_one_server
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.dispatch import run_with
from slotsim.sim.novelty.known import published_faults
from slotsim.sim.runner import execute
from slotsim.sim.workers.start import start_workers

DRAWS = 40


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
    with start_workers(target, 1) as workers:
        runs = _matrix_runs(has_rust="rust" in workers.features.tree_cores)
        run = functools.partial(run_with, workers, faults=published_faults(target))
        for name, case, scenario in runs:
            result = run(scenario)
            if result.findings and result.findings[0].name:
                listed.append(result.findings[0].name)
            else:
                problems += [f"  {name}: {each}" for each in case.problems(result)]
    print(f"{release}: {len(runs)} runs, listed faults {listed}, {len(problems)} problems")
    print(*problems, sep="\n", end="\n" * bool(problems), flush=True)
    return len(problems)


def _timed(scenario: Scenario, engine: Engine) -> tuple[int, float] | None:
    """The steps and the processor time of a clean run, with the building of its servers."""
    started = time.process_time()
    try:
        result = execute(scenario, engine)
    except ScenarioError:
        return None
    return None if result.findings else (result.steps, time.process_time() - started)


def cost() -> None:
    engine = loading.load(Target(backend="sglang", engine=RECORD.releases[-1]))
    offered = {name: getattr(engine.features, name) for name in ("events", "keys", "lanes")}
    space = Space(geometry=engine.geometry, held={"disaggregated": True}, **offered)
    pairs = []
    for run in range(DRAWS + 1):
        two = draw_scenario(seeded(0, run), space)
        one = on_one_server(two, "prefill", space.geometry)
        both = [_timed(two, engine), _timed(one, engine)]
        if run and all(both):  # The first has the imports in it.
            pairs.append(both)
    step_ms = []
    for name, runs in zip(("two servers", "one server"), zip(*pairs, strict=True), strict=True):
        steps, seconds = map(sum, zip(*runs, strict=True))
        step_ms.append(1000 * seconds / steps)
        print(
            f"{name}: {len(runs)} runs, {steps} steps, {seconds:.1f} s, {step_ms[-1]:.2f} ms a step"
        )
    print(f"a step costs {step_ms[0] / step_ms[1]:.2f} times as much")


def main(job: str = "", *releases: str) -> bool | str:
    if job == "matrix":
        return sum(map(problem_count, releases or RECORD.releases)) > 0
    if job == "cost":
        cost()
        return False
    return __doc__


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

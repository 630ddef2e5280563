"""How much longer a search's run takes with coverage than without, in processor time.

python benchmarks/coverage_cost.py reference|sglang|vllm [RUNS]

Run it with Python 3.11. From 3.12, `sys.monitoring` stays on for the plain runs too.
"""

import sys
import time

from slotsim.backend import loading
from slotsim.backend.protocol import Target
from slotsim.backend.registry import record_named
from slotsim.errors import ScenarioError
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.space import Space
from slotsim.sim.covered import covered
from slotsim.sim.results import Moment
from slotsim.sim.runner import execute
from slotsim.sim.search.plan import space_for
from slotsim.sim.workers.inline import InlineWorkers


class Blind:
    def see(self, moment: Moment) -> None:
        pass


def main(name: str, runs: str = "20") -> None:
    target = Target(backend=name, engine=next(reversed(record_named(name).releases), None))
    engine = loading.load(target)
    space = space_for(InlineWorkers(target, engine), Space())
    plain_s = covered_s = 0.0
    for scenario in (draw_scenario(seeded(0, run), space) for run in range(int(runs))):
        try:
            covered(scenario, engine, Blind)  # What is done once in a process counts for neither.
        except ScenarioError:
            continue
        start = time.process_time()
        execute(scenario, engine, in_part=True)
        middle = time.process_time()
        covered(scenario, engine, Blind)
        plain_s, covered_s = plain_s + middle - start, covered_s + time.process_time() - middle
    print(f"{name}, Python {sys.version.split()[0]}: {covered_s / plain_s:.2f} times as long")


if __name__ == "__main__":
    main(*sys.argv[1:])

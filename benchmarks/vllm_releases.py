"""Run every supported vLLM release: its listed faults, and some drawn scenarios.

    python benchmarks/vllm_releases.py [--runs N] [RELEASE...]

A row gives the checked steps for each second of processor time, with the engines' starts in it.
It then says where the list of faults is wrong about the release, and what it does not explain.
"""

import argparse
import functools
import time
from collections import Counter

from slotsim.backend.protocol import Engine, Target
from slotsim.backend.registry import record_named
from slotsim.errors import ScenarioError
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.space import Space
from slotsim.sim.novelty.known import published_faults
from slotsim.sim.novelty.witnesses import survey, with_names
from slotsim.sim.runner import execute
from slotsim.sim.workers.kept import perform


def row_of(target: Target, run_count: int, engine: Engine) -> str:
    faults, offer = published_faults(target), engine.features
    states = survey(faults, engine)
    wrong = [
        f"{fault.name} is {states[fault.name]}"
        for fault in faults
        if (states[fault.name] == "present") != (target.engine in fault.entry.releases)
    ]
    space = Space(
        geometry=engine.geometry,
        events=offer.events,
        options=offer.options,
        keys=offer.keys,
        lanes=offer.lanes,
    )
    step_count, spent_s, failed, unlisted = 0, 0.0, 0, Counter[str]()
    for run in range(run_count):
        scenario, began_s = draw_scenario(seeded(0, run), space), time.process_time()
        try:
            result = execute(scenario, engine)
        except ScenarioError as error:
            unlisted[str(error)] += 1
            continue
        step_count, spent_s = step_count + result.steps, spent_s + time.process_time() - began_s
        for finding in with_names(result, scenario, faults, engine).findings[:1]:
            failed += 1
            unlisted.update([] if finding.name else [f"run {run}: {finding.message}"])
    rate = step_count / (spent_s or 1)
    return f"| {target.engine} | {rate:,.0f} | {failed} | {'; '.join([*wrong, *unlisted])} |"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("releases", nargs="*", default=record_named("vllm").releases)
    parser.add_argument("--runs", type=int, default=60)
    options = parser.parse_args()
    print("| Release | Steps a second | Runs that fail | Not as listed |\n|---|---|---|---|")
    for release in options.releases:
        target = Target(backend="vllm", engine=release)
        print(perform(target, functools.partial(row_of, target, options.runs), 600), flush=True)


if __name__ == "__main__":
    from vllm_releases import main as importable_main  # A worker cannot import `__main__`.

    importable_main()

"""The torch pool's steps a second at 758,528 KV slots: alone, with `host-sync`, and under checks.

python benchmarks/gpu_speed.py [cuda|cpu]
"""

import statistics
import sys
import time

import slotsim
from slotsim.backend import loading
from slotsim.backend.protocol import Await, Engine, Target
from slotsim.invariants.step import Step
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.runner import execute

SIZES = {"cuda": (32, 128, 3), "cpu": (2, 4, 1)}
"""Requests, the tokens that each generates, and repeats. The CPU's are for the dry run."""


def workload(request_count: int, generate: int) -> Scenario:
    submits = ", ".join(
        f'{{ do = "submit", id = "r{n}", prompt = "7*1024 {n + 8}*{100 + n}", '
        f"generate = {generate} }}"
        for n in range(request_count)
    )
    return slotsim.loads(
        f"events = [{submits}]\n[config]\nmax_total_tokens = 758528\nmax_mamba_cache_size = 200\n"
        'max_running_requests = 16\nmamba_radix_cache_strategy = "extra_buffer"\n'
        "mamba_track_interval = 128\n"
    )


def alone(engine: Engine, scenario: Scenario) -> float:
    """With no runner and no census. A census waits for the device, which would hide other waits."""
    backend = engine.build(scenario, record=False)
    backend.step(0)
    for submit in scenario.events:
        backend.send(submit)
    unfinished_count, step_count, started = len(scenario.events), 0, time.perf_counter()
    while unfinished_count:
        if isinstance(step := backend.step(0), Step):
            if step.crash:
                raise RuntimeError(step.crash.message)
            step_count += 1
            unfinished_count -= sum(output.end is not None for output in step.outputs)
        elif isinstance(step, Await):
            backend.lanes.env.run(backend.lanes.when(step.on))
    seconds = time.perf_counter() - started
    backend.close()
    return step_count / seconds


def checked(engine: Engine, scenario: Scenario) -> float:
    result = execute(scenario, engine)
    if broken := [finding for finding in result.findings if finding.kind != "sync"]:
        raise RuntimeError(broken[0].message)
    return result.steps / result.seconds


CASES = {
    "engine alone": (alone, {}),
    "engine alone, host-sync": (alone, {"fault": "host-sync"}),
    "every step checked": (checked, {}),
    "every step checked, host-sync": (checked, {"fault": "host-sync"}),
    "every step checked, --check sync": (checked, {"check": "sync"}),
}


def measure(device: str) -> dict[str, dict[str, int]]:
    """The cases take turns, so that drift meets all alike. The first round only warms up."""
    request_count, generate, repeats = SIZES[device]
    scenario = workload(request_count, generate)
    engines = {
        name: loading.load(Target(backend="torch", device=device, **flags))
        for name, (_, flags) in CASES.items()
    }
    rates: dict[str, list[float]] = {name: [] for name in CASES}
    for _ in range(repeats + 1):
        for name, (run, _flags) in CASES.items():
            rates[name].append(run(engines[name], scenario))
    statistics_by_name = {"median": statistics.median, "lowest": min, "highest": max}
    return {
        name: {word: round(statistic(timed[1:])) for word, statistic in statistics_by_name.items()}
        for name, timed in rates.items()
    }


def in_words(figures: dict[str, dict[str, int]]) -> str:
    rates = {name: figure["median"] for name, figure in figures.items()}
    check_ms = 1000 / rates["every step checked"] - 1000 / rates["engine alone"]
    listed = "; ".join(f"{name} {rate:,}" for name, rate in rates.items())
    ratio = rates["engine alone"] / rates["every step checked"]
    cost = f"{check_ms:.1f} ms a step, and makes a run {ratio:.1f} times as long"
    return f"steps a second: {listed}. Checking 758,528 slots costs {cost}"


if __name__ == "__main__":
    print(in_words(measure(sys.argv[1] if sys.argv[1:] else "cuda")))

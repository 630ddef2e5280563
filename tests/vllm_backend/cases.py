"""Small scenarios for vLLM, and a way to run one in the worker that has it loaded."""

import functools

from editing import planted

from slotsim.backend.protocol import Target
from slotsim.scenarios.validate import scenario_from
from slotsim.sim.blame import examine
from slotsim.sim.runner import execute
from slotsim.sim.workers.kept import perform

NEWEST = Target(backend="vllm", engine="0.35.0")
SMALL = {"block_size": 4, "num_gpu_blocks_override": 32, "max_num_batched_tokens": 32}


def scenario(*events, model="full", sim=None, **config):
    document = {"events": list(events), "sim": {"model": model, **(sim or {})}}
    return scenario_from(document | {"config": SMALL | config})


def submit(name, prompt, generate, **more):
    return {"do": "submit", "id": name, "prompt": prompt, "generate": generate, **more}


def until(station, name):
    return {"do": station, "id": name}


def served(name, prompt, generate=1):
    return submit(name, prompt, generate), until("finish", name)


def in_worker(function, *arguments, target=NEWEST):
    """Call a function of an importable module with the engine, as its last argument."""
    return perform(target, functools.partial(function, *arguments), 120)


def run(case, target=NEWEST):
    return in_worker(execute, case, target=target)


def examine_with(edit, case, engine):
    with planted([edit]):
        return examine(engine, case)


HIT = scenario(*served("a", "42*12"), submit("b", "42*12 43*3", 4))
PARTIAL_HIT = scenario(
    *served("a", "42*7"), submit("b", "42*7 43*6", 3), model="mamba", prefix_match_unit=2
)
WINDOW = scenario(submit("a", "42*10", 40), model="swa", sim={"sliding_window": 6})
STATES = scenario(submit("a", "42*60", 8), model="mamba", max_num_batched_tokens=8)
CROWDED = scenario(submit("a", "42*12", 20), submit("b", "43*12", 20), num_gpu_blocks_override=11)


def returning(connector, model="full", **latency_ms):
    """A prompt is pushed off the device, and comes back."""
    return scenario(
        *served("a", "42*17"),
        {"do": "wait", "ms": 60},
        {"do": "flush", "keep_host": True},
        submit("back", "42*17 43", 2),
        model=model,
        sim={"connector": connector, "latency_ms": latency_ms},
    )


def overwritten(connector):
    """The next request takes the blocks that a slow store is still reading."""
    return scenario(
        *served("a", "42*24"),
        submit("b", "43*24", 1),
        sim={"connector": connector, "latency_ms": {"write": 100}},
        num_gpu_blocks_override=8,
    )


LOAD_BEHIND_ABORT = scenario(
    *served("a", "42*17"),
    {"do": "wait", "ms": 60},
    {"do": "flush", "keep_host": True},
    submit("b", "43*6", 20),
    until("decode", "b"),
    {"do": "abort", "id": "b"},
    submit("back", "42*17 43", 2),
    sim={"connector": "simple"},
)

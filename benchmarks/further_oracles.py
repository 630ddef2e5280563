"""What hoards, the Rust core's locks, SGLang's own checks and comparing the cores each cost.

    python benchmarks/further_oracles.py [RUNS]

It draws scenarios as a search of SGLang 1.0.1 does, and runs each on the Rust core with one check
left out or added, in turn. Times are processor time, and include building the engine.
"""

import contextlib
import sys
import time
from collections import Counter
from unittest import mock

from msgspec.structs import replace

from slotsim.backend import loading
from slotsim.backend.protocol import Target
from slotsim.errors import ScenarioError
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.space import Space
from slotsim.sim.runner import execute


def main(run_count):
    engine = loading.load(Target(backend="sglang", engine="1.0.1"))
    from slotsim.backend.sglang.census.rust_locks import RustLocks
    from slotsim.backend.sglang.features.hoard.feature import Hoard

    no_hoard = mock.patch.object(Hoard, "holders", lambda _, others: others)
    no_locks = mock.patch.multiple(
        RustLocks, kv_counts=lambda _: {}, is_state_locked=lambda *_: True
    )
    plain = contextlib.nullcontext()
    variants = {
        "by default": ({}, plain),
        "without hoards": ({}, no_hoard),
        "without the Rust core's locks": ({}, no_locks),
        "without SGLang's own checks": ({"own_checks": False}, plain),
        "with the cores compared": ({"compare_cores": True}, plain),
    }
    features, held = engine.features, {"tree_core": "rust", "compare_cores": False}
    space = Space(held=held, geometry=engine.geometry, events=features.events, keys=features.keys)
    space = replace(space, refusal_exits=features.refusal_exits, options=features.options)
    seconds = Counter()
    for run in range(run_count):
        scenario = draw_scenario(seeded(0, run), space)
        with contextlib.suppress(ScenarioError):
            execute(scenario, engine)  # Some code is slow the first time that it runs.
            for name, (keys, patch) in variants.items():
                started = time.process_time()
                with patch:
                    execute(replace(scenario, sim=replace(scenario.sim, **keys)), engine)
                seconds[name] += time.process_time() - started
    for name, spent in seconds.items():
        print(f"{name:32}{spent:6.1f} s  {spent / seconds['by default']:.2f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)

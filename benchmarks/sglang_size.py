"""Time real SGLang at a production size, and what checking every station costs.

    python benchmarks/sglang_size.py [ENGINE]

ENGINE is a release or a checkout, by default the newest release. Times leave out the import.
"""

import sys
import time
from typing import Any
from unittest import mock

from checking import NO_CENSUS

from slotsim.backend import loading
from slotsim.backend.protocol import Engine, Target
from slotsim.backend.sglang.record import RECORD
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.validate import scenario_from
from slotsim.sim.runner import execute

REPEATS = 5


def submit(name: str, prompt: str, generate: int) -> dict[str, Any]:
    return {"do": "submit", "id": name, "prompt": prompt, "generate": generate}


def production(tree_core: str) -> Scenario:
    """A 24k-token prompt, then one that extends it, in the pools of a real server's log."""
    events = [submit("first", "7*24576", 40), {"do": "finish", "id": "first"}]
    events.append(submit("second", "7*24576 8*1000", 40))
    config = {"max_total_tokens": 758_528, "max_mamba_cache_size": 30}
    return scenario_from({"events": events, "sim": {"tree_core": tree_core}, "config": config})


def crowded(tree_core: str) -> Scenario:
    """Forty requests with shared prefixes in small pools, as a search draws them."""
    events = [
        submit(f"r{index}", f"{index % 3}*{64 * (1 + index % 2)} {index}*{20 + index}", 12)
        for index in range(40)
    ]
    config = {"max_total_tokens": 2048, "chunked_prefill_size": 128, "mamba_track_interval": 64}
    return scenario_from({"events": events, "sim": {"tree_core": tree_core}, "config": config})


def seconds(scenario: Scenario, engine: Engine) -> tuple[float, float, int]:
    """Processor time to build the engine and run it, that of the build alone, and the steps."""
    started = time.process_time()
    engine.build(scenario, record=False).close()
    built = time.process_time()
    result = execute(scenario, engine)
    if result.findings:
        sys.exit(f"the scenario failed: {result.findings[0].message}")
    return time.process_time() - built, built - started, result.steps


def main() -> None:
    name = sys.argv[1] if len(sys.argv) > 1 else RECORD.releases[-1]
    started = time.process_time()
    engine = loading.load(Target(backend="sglang", engine=name))
    print(f"SGLang {name}: imported in {time.process_time() - started:.1f} s of processor time")
    from slotsim.backend.sglang.backend import SGLangBackend

    print("scenario    core    steps   build s  checked s  unchecked s  ratio without the build")
    for make in (production, crowded):
        for core in engine.features.tree_cores:
            checked, bare = [], []
            for _ in range(REPEATS):
                checked.append(seconds(make(core), engine))
                with mock.patch.object(SGLangBackend, "census", lambda _: NO_CENSUS):
                    bare.append(seconds(make(core), engine))
            (total, _, steps), unchecked = min(checked), min(bare)[0]
            build = min(run[1] for run in checked + bare)
            ratio = (total - build) / (unchecked - build)
            print(
                f"{make.__name__:11} {core:7} {steps:5} {build:9.3f} {total:10.3f} "
                f"{unchecked:12.3f}  {ratio:.1f}x"
            )


if __name__ == "__main__":
    main()

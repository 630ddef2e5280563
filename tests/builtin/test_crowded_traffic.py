"""The engine keeps its own rules under any order of events, with its pools at their minimum."""

import subprocess
import sys
from collections import Counter

from builtin.traffic import draw_scenario, with_host_tier

from slotsim.backend.builtin.loader import HOST_SITUATIONS, load
from slotsim.backend.protocol import Target
from slotsim.invariants.situations import COMMON
from slotsim.sim.runner import execute

REFERENCE = load(Target())


def test_no_finding_in_traffic_that_reaches_every_situation():
    reached = Counter()
    for seed in range(500):
        result = execute(draw_scenario(seed), REFERENCE)
        assert result.findings == (), f"seed {seed}"
        reached.update(result.reached)
    assert set(reached) == set(COMMON)


def test_the_torch_pool_and_recording_change_no_step_and_no_id():
    on_torch = load(Target(backend="torch"))
    for seed in range(50):
        scenario = draw_scenario(seed)
        result = execute(scenario, on_torch, record=seed % 2 == 0)
        assert result.findings == (), f"seed {seed}"
        assert result.digest == execute(scenario, REFERENCE).digest, f"seed {seed}"


def test_no_finding_with_a_host_tier_and_the_same_steps_on_torch():
    reached, on_torch = Counter(), load(Target(backend="torch"))
    for seed in range(40):
        scenario = with_host_tier(seed)
        result = execute(scenario, REFERENCE)
        assert result.findings == (), f"seed {seed}"
        reached.update(result.reached)
        if seed in (1, 2, 3, 4):
            assert execute(scenario, on_torch).digest == result.digest, f"seed {seed}"
    assert set(reached) >= HOST_SITUATIONS


def test_the_reference_backend_imports_no_torch():
    code = "import slotsim, sys; slotsim.run('refusal-leak'); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

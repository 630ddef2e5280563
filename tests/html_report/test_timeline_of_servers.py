"""Each server's pools have their own rows in a timeline."""

from pathlib import Path

import slotsim
from slotsim.backend.protocol import Target
from slotsim.sim.timeline.replay import timeline_of

SERVERS = Path(__file__).parents[1] / "toy_servers.py"


def test_two_pools_of_one_name_are_kept_apart():
    scenario = slotsim.loads('events = [{ do = "submit", id = "a", prompt = "1*8", generate = 1 }]')
    target = Target(backend=f"{SERVERS}:LeakyPair")
    timeline = timeline_of(target, scenario, slotsim.run(scenario, backend=target.backend))
    assert [pool.name for pool in timeline.pools] == ["prefill kv", "decode kv"]
    assert "nobody" in [holder.label for holder in timeline.holders]

"""Each server's pools have their own rows in a timeline."""

from pathlib import Path

import pytest

import slotsim
from slotsim.backend.protocol import Target
from slotsim.reports.html import runs_page
from slotsim.scenarios.reader import read_specimen
from slotsim.sim.dispatch import run_on
from slotsim.sim.ran import Ran
from slotsim.sim.timeline.records import Touched
from slotsim.sim.timeline.replay import record_runs, timeline_of

SERVERS = Path(__file__).parents[1] / "toy_servers.py"


def test_two_pools_of_one_name_are_kept_apart():
    scenario = slotsim.loads('events = [{ do = "submit", id = "a", prompt = "1*8", generate = 1 }]')
    target = Target(backend=f"{SERVERS}:LeakyPair")
    timeline = timeline_of(target, scenario, slotsim.run(scenario, backend=target.backend))
    assert [pool.name for pool in timeline.pools] == ["prefill kv", "decode kv"]
    assert "nobody" in [holder.label for holder in timeline.holders]


@pytest.mark.sglang
def test_a_write_is_drawn_between_the_pools_that_it_reads_and_fills(show):
    source, target = read_specimen("source-reused"), Target(backend="sglang", engine="1.0.1")
    runs = record_runs([Ran(source, target, run_on(target, source.scenario))])
    write = next(bar for bar in runs[0].timeline.bars if bar.requests == ("a",))
    assert write.touched == (Touched("prefill kv", 1, 40), Touched("decode kv", 1, 40))
    page = show(runs_page("run", runs))
    parts = ("[data-pool='prefill kv']", ".lanes", "[data-pool='decode kv']")
    tops = [page.locator(part).bounding_box()["y"] for part in parts]
    assert tops == sorted(tops)
    rows = page.locator(".lanes .slot-id").all_inner_texts()
    assert rows[:2] == ["prefill", "send"] and {"→ prefill", "→ decode"} <= set(rows)
    read, filled = (page.locator(f"{part} .written").first.bounding_box() for part in parts[::2])
    assert (read["x"], read["width"]) == (filled["x"], filled["width"])

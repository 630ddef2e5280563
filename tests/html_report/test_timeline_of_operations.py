"""Forwards and copies are bars on their lanes, and a race shows its two accesses."""

import itertools
from functools import partial
from pathlib import Path

import pytest
from races import barrier
from sglang_backend.edited import record_edited
from store.cases import RETURNS, STORED, with_store

from slotsim.backend.protocol import Target
from slotsim.reports.html import runs_page
from slotsim.scenarios.reader import Source, read_specimen
from slotsim.sim.dispatch import run_on
from slotsim.sim.ran import Ran
from slotsim.sim.timeline.records import Recorded
from slotsim.sim.timeline.replay import record_runs
from slotsim.sim.workers.kept import perform

NAME = "load-back-overtakes"
TOY = Path(__file__).parents[1] / "toy_backend.py"
SPECIMEN = read_specimen(NAME).scenario
SGLANG = Target(backend="sglang", engine="1.0.1")


def recorded(target, scenario=SPECIMEN):
    return record_runs([Ran(Source("shown", scenario), target, run_on(target, scenario))])


def bars_of(timeline):
    return {(timeline.tracks[bar.track].lane, bar.number): bar for bar in timeline.bars}


def test_a_load_back_queues_behind_one_forward_and_the_next_behind_it():
    timeline = recorded(Target())[0].timeline
    bars = bars_of(timeline)
    aborted, load, after = bars["forward", 2], bars["load", 1], bars["forward", 3]
    assert aborted.start < load.launch < aborted.end == load.start < load.end == after.start
    assert timeline.steps[load.step - 1].label == "admit again, load-back"
    assert load.times_ms == (24, 26)
    assert load.words == ("reads host-kv 1-40", "writes kv 17-56")
    assert [pool.name for pool in timeline.pools if pool.tier == "host"] == ["host-kv"]


def test_a_forward_that_a_step_gives_by_its_size_belongs_to_that_step():
    timeline = recorded(Target(backend=f"{TOY}:Toy"), read_specimen("donate-and-free").scenario)[
        0
    ].timeline
    assert timeline.bars
    assert {timeline.steps[bar.step - 1].station for bar in timeline.bars} <= {"prefill", "decode"}
    assert all(bar.launch == bar.step + 0.5 for bar in timeline.bars)


def test_a_race_frames_its_two_bars_and_names_their_lines(show):
    page = show(runs_page("run", recorded(Target(fault=NAME))))
    assert page.locator(".lanes .slot-id").all_inner_texts() == ["forward", "load", "write"]
    assert page.locator(".access").all_inner_texts() == ["earlier write", "later write"]
    missing = "missing wait: the load stream must wait for the forward stream"
    assert missing in page.locator(".finding").inner_text()
    assert "copies.py" in page.locator("section.race").inner_text()
    box = page.locator(".access").last.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    assert "writes kv 17-56" in page.locator(".lanes .hover").inner_text()
    box = page.locator(".access").first.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    assert page.locator("section.step h3").inner_text().startswith("Step 12: prefill b")


@pytest.mark.sglang
def test_a_prefix_goes_to_sglangs_store_and_comes_back_bar_by_bar(show):
    runs = recorded(SGLANG, with_store(*STORED, RETURNS))
    timeline = runs[0].timeline
    copies = [bar for bar in timeline.bars if timeline.tracks[bar.track].lane != "forward"]
    assert [(timeline.tracks[bar.track].title, *bar.words) for bar in copies] == [
        ("lookup",),
        ("write", "reads kv 1-8", "writes host-kv 0-7"),
        ("backup", "reads host-kv 0-7"),
        ("lookup",),
        ("prefetch", "writes host-kv 0-7"),
        ("load", "reads host-kv 0-7", "writes kv 1-8"),
    ]
    assert all(one.end <= after.start for one, after in itertools.pairwise(copies))
    page = show(runs_page("run", runs))
    rows = ["forward", "load", "write", "lookup", "backup", "prefetch"]
    assert page.locator(".lanes .slot-id").all_inner_texts() == rows
    assert page.locator("[data-pool=host-kv] .tier").inner_text() == "on the host"


@pytest.mark.sglang
def test_a_forwards_read_of_the_table_is_on_its_bar_and_the_schedulers_write_on_a_row(show):
    case = barrier.SCENARIOS["prefix"]
    result, timeline = perform(SGLANG, partial(record_edited, barrier.NO_BARRIER, case), 120)
    page = show(runs_page("run", [Recorded(Ran(Source("shown", case), SGLANG, result), timeline)]))
    assert page.locator(".lanes .slot-id").all_inner_texts() == ["forward", "scheduler"]
    assert page.locator(".access").all_inner_texts() == ["earlier read", "later write"]
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 400

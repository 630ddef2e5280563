"""Blame and the timeline on an engine that counts references, pins and transfers."""

from pathlib import Path

import pytest
from html_report.test_timeline_recorder import rows_of

import slotsim
from slotsim.backend.protocol import Target
from slotsim.reports.html import runs_page
from slotsim.scenarios.reader import Source
from slotsim.sim.dispatch import run_on
from slotsim.sim.ran import Ran
from slotsim.sim.timeline.replay import record_runs, timeline_of

SCENARIO = slotsim.load("donate-and-free")


def ran(name):
    target = Target(backend=f"{Path(__file__).with_name('scripted_blocks.py')}:{name}")
    return Ran(Source("blocks", SCENARIO), target, run_on(target, SCENARIO))


def drawn(name, pool, step):
    run = ran(name)
    timeline = timeline_of(run.target, SCENARIO, run.result)
    history, slots = timeline.pools[pool], {}
    for at, first, count, _, after in rows_of(history.changes, 5):
        if at <= step:
            slots |= dict.fromkeys(range(first, first + count), timeline.holders[after])
    return {
        slot + history.first_id: (holder.kind, holder.term, holder.label)
        for slot, holder in slots.items()
        if holder.kind != "free"
    }


@pytest.mark.parametrize(
    ("pool", "step", "expected"),
    [
        (0, 1, {1: ("request", "live", "request a"), 2: ("request", "live", "request a")}),
        (
            0,
            2,
            {1: ("shared", "live", "request a + request b"), 2: ("request", "live", "request a")},
        ),
        (
            0,
            3,
            {
                1: ("request", "live", "request b"),
                2: ("pinned", "live", "deferred free (pin)"),
                3: ("transfer", "live", "transfer load (writing)"),
            },
        ),
        (0, 4, {1: ("transfer", "tree", "tree h + transfer store (reading)")}),
        (0, 5, {1: ("tree", "tree", "tree h")}),
        (1, 3, {0: ("transfer", "tree", "tree h + transfer load (reading)")}),
    ],
)
def test_each_way_of_holding_is_drawn_as_itself(pool, step, expected):
    assert drawn("Blocks", pool, step) == expected


def test_only_the_block_at_fault_is_drawn_as_one():
    assert drawn("FreesAShared", 0, 4) == {
        1: ("twice", "owned twice", "free + request b"),
        2: ("pinned", "live", "deferred free (pin)"),
    }


def test_a_blocks_life_names_all_who_share_it():
    assert ran("Blocks").result.findings == ()
    (finding,) = ran("FreesAShared").result.findings
    assert (finding.kind, finding.pool, finding.ids) == ("double-owner", "blocks", (1,))
    life = [handover.after for handover in finding.life]
    assert life == ["free (cached)", "request a", "request a + request b", "free + request b"]


def test_the_page_sums_shared_blocks_once_and_shows_no_fault(show):
    page = show(runs_page("run", record_runs([ran("Blocks")])))

    def words(selector):
        return " ".join(page.locator(selector).inner_text().split())

    assert words(".legend") == "free tree request shared by several pinned in a transfer"
    page.keyboard.press("ArrowRight")
    assert words("[data-pool=blocks] .totals") == "4 = 2 free + 0 tree + 2 live"
    assert words("[data-pool=host] .tier") == "on the host"
    assert words(".tree tbody") == "h 1 (7) 1 1"

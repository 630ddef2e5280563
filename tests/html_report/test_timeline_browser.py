"""The timeline as a user meets it, in headless Chromium."""

import pytest
from msgspec.structs import replace

from slotsim.backend.protocol import Target
from slotsim.reports.html import runs_page
from slotsim.scenarios.reader import Source, read_specimen
from slotsim.sim.dispatch import run_on
from slotsim.sim.ran import Ran
from slotsim.sim.timeline.replay import record_runs

TILE_AT = """(canvas, [x, y]) => {
    const left = 8 * Math.floor(x * canvas.width / 8), top = 8 * Math.floor(y * canvas.height / 8);
    const {data} = canvas.getContext("2d").getImageData(left, top, 8, 8);
    return Array.from(new Uint32Array(data.buffer));
}"""
LOST_FILL = 0xFF1D1916


def ran(name="refusal-leak", *, planted=True, request_id=None, **config):
    scenario, target = read_specimen(name).scenario, Target(fault=name if planted else None)
    if request_id:
        renamed = replace(scenario.events[-1], id=request_id)
        scenario = replace(scenario, title=request_id, events=(*scenario.events[:-1], renamed))
    scenario = replace(scenario, config=scenario.config | config)
    return Ran(Source(name, scenario), target, run_on(target, scenario))


@pytest.fixture
def leak(show):
    """Ten Mamba slots and six steps. Slot 5 is drawn in step 5 and lost in step 6."""
    return show(runs_page("run", record_runs([ran()])))


def plot(page, pool):
    return page.locator(f"[data-pool={pool}] .plot")


def point(page, pool, x, y):
    box = plot(page, pool).bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def words(page, selector):
    return " ".join(page.locator(selector).inner_text().split())


def test_it_opens_on_the_failing_step_with_every_pool_and_the_lost_slots_life(leak):
    assert leak.locator(".pool-head b").all_inner_texts() == ["mamba", "kv", "req"]
    assert words(leak, ".step h3") == "Step 6: refuse long, exit=gate ✕ leak"
    assert words(leak, ".axis .failing") == "✕ 6 refuse"
    assert words(leak, "[data-pool=mamba] .totals") == "10 = 8 free + 1 tree + 0 live + 1 lost"
    life = words(leak, ".life")
    assert life.startswith("mamba slot 5")
    assert life.index("free → request long") < life.index("alloc at") < life.index("long → nobody")
    assert LOST_FILL in plot(leak, "mamba").locator("canvas").evaluate(TILE_AT, [0.85, 0.45])


def test_a_clean_run_has_no_mark_of_failure(show):
    page = show(runs_page("run", record_runs([ran(planted=False)])))
    assert words(page, "h1").startswith("✓ pass")
    assert words(page, ".step h3") == "Step 1: admit warm"
    assert page.locator(".failing, .failing-step, .at-fault, .finding").count() == 0


def test_keys_and_buttons_step_and_the_tree_and_requests_follow(leak):
    leak.keyboard.press("ArrowLeft")
    assert words(leak, ".requests .now") == "long admit 264 → 0/1 0+64 1+1 1"
    assert words(leak, ".tree tbody") == "n1 64 (42*64) 64 (lock 1) 1 (lock 1)"
    leak.get_by_label("First step").click()
    assert words(leak, ".requests tbody") == "warm admit 64 → 0/1 64 3 1"
    assert words(leak, ".tree") == "Tree It has no nodes."
    assert leak.locator(".failing-step").count() == 3
    visited = []
    for key in ("ArrowLeft", "ArrowRight", "]", "End", "ArrowRight", "Home", "f"):
        leak.keyboard.press(key)
        visited.append(int(leak.get_by_label("Step number").input_value()))
    assert visited[:2] + visited[3:] == [1, 2, 6, 6, 1, 6]
    assert str(visited[2]) in leak.locator(".life .link").all_inner_texts()


def test_a_click_picks_a_step_and_a_slot_and_arrows_move_on(leak):
    leak.mouse.click(*point(leak, "kv", 1.5 / 6, 9.5 / 64))
    assert words(leak, ".step h3") == "Step 2: prefill warm"
    assert words(leak, ".life h3") == "kv slot 10"
    assert "request warm → tree n1 in donate warm" in words(leak, ".life")
    leak.keyboard.press("ArrowDown")
    assert words(leak, ".life h3") == "kv slot 11"
    leak.locator(".life .link", has_text="4").click()
    assert words(leak, ".step h3").startswith("Step 4: donate")


def test_a_drag_zooms_and_zero_undoes_it(leak):
    leak.mouse.move(*point(leak, "mamba", 3.5 / 6, 0.35))
    leak.mouse.down()
    leak.mouse.move(*point(leak, "mamba", 5.5 / 6, 0.55))
    leak.mouse.up()
    assert words(leak, ".axis") == "4 donate 5 admit ✕ 6 refuse"
    assert plot(leak, "mamba").locator(".slot-id").all_inner_texts() == ["4", "5", "6"]
    leak.keyboard.press("0")
    assert plot(leak, "mamba").locator(".slot-id").count() == 10


def test_owners_differ_in_pattern_and_not_only_in_colour(leak):
    canvas = plot(leak, "mamba").locator("canvas")
    request, tree, lost = (0.1, 0.05), (0.52, 0.15), (0.85, 0.45)
    tiles = [canvas.evaluate(TILE_AT, list(place)) for place in (request, tree, lost)]
    assert all(all(tile) for tile in tiles)
    assert len({tuple(pixel == tile[0] for pixel in tile) for tile in tiles}) == 3


def test_one_lost_slot_shows_in_a_large_pool_and_the_page_stays_small(show):
    text = runs_page(
        "run", record_runs([ran(max_total_tokens=758_528, max_mamba_cache_size=50_000)])
    )
    assert len(text) < 100_000
    page = show(text)
    for _ in range(9):
        page.keyboard.press("-")
    assert "to a row" in words(page, "[data-pool=mamba] .pool-head")
    assert LOST_FILL in plot(page, "mamba").locator("canvas").evaluate(TILE_AT, [0.9, 0])
    page.locator("[data-pool=kv] input").fill("758528")
    page.keyboard.press("Enter")
    assert words(page, ".life") == "kv slot 758528 It stays free in every step."


def test_a_slot_with_two_owners_counts_for_its_node(show):
    page = show(runs_page("run", record_runs([ran("swa-deferred-remap")])))
    assert "+ 16 lost + 16 owned twice" in words(page, "[data-pool=swa] .totals")
    assert words(page, ".tree tr:has-text('n4')").endswith("16 (lock 2) 16 (lock 1)")


def test_keys_go_to_the_timeline_that_was_last_opened(show):
    names = ("lazy-donation-starved", "lazy-sentinel-freed")
    page = show(runs_page("run", record_runs([ran(name) for name in names])))
    assert "The engine raised" in words(page, ".step")
    page.locator(".run > summary").nth(1).click()
    page.wait_for_selector(".run:nth-of-type(2) .step")
    assert "id -1 from outside the pool" in words(page, ".run:nth-of-type(2) .pool >> nth=0")
    boxes = page.get_by_label("Step number").all()
    first, second = (int(box.input_value()) for box in boxes)
    page.keyboard.press("ArrowLeft")
    assert [int(box.input_value()) for box in boxes] == [first, second - 1]


def test_a_request_id_stays_text(show):
    hostile = "</script></title><i id=x>\"'&amp;{{7*7}}"
    page = show(runs_page("run", record_runs([ran(request_id=hostile)])))
    page.mouse.move(*point(page, "mamba", 4.5 / 6, 0.45))
    for selector in ("h1", ".finding h3", ".step", ".life", ".requests", ".hover"):
        assert hostile in words(page, selector), selector
    assert hostile in page.title()
    assert page.locator("i").count() == 0

"""Unified memory: its virtual ids, its physical pages and its bytes."""

import pytest
from msgspec.structs import replace
from sglang_backend import layouts
from sglang_backend.planted import in_worker, run_with
from sglang_backend.traffic import EXPECTED_SITUATIONS, every_event, finish, scenario, submit

import slotsim
from slotsim.backend.sglang.record import RECORD
from slotsim.sim.runner import execute
from slotsim.tokens import continuation

pytestmark = pytest.mark.sglang

BAND = "sglang/srt/mem_cache/kv/alloc/band.py"
CHAIN = "sglang/srt/mem_cache/kv/alloc/chain.py"
MOVES = (
    submit("first", "41*30", 2),
    submit("kept", "42*130", 12),
    finish("kept"),
    submit("hit", "42*130 43*9", 4),
)
"""The short request leaves holes below the pages of the long one, which then move."""


def unified(*events, model="mamba", core="python", **config):
    sim = {"model": model, "tree_core": core}
    return scenario(*events, sim=sim, enable_unified_memory=True, max_total_tokens=512, **config)


def edited(file, old, new, case):
    return in_worker(layouts.edited, [{"file": file, "old": old, "new": new}], case)


def layouts_of(release):
    at = RECORD.releases.index
    yield {"model": "mamba", "page_size": 4}
    yield {"model": "swa"}
    yield {"model": "mla+mamba"}
    if at(release) >= at("0.5.19"):
        yield {"model": "swa+mamba", "swa_full_tokens_ratio": 0.5, "page_size": 4}
    if at(release) >= at("0.5.21"):
        yield {"model": "swa", "tree_core": "rust", "page_size": 4}
    if at(release) >= at("0.5.22"):
        yield {"model": "mamba", "speculative_algorithm": "NEXTN", "tp_size": 2}


@pytest.mark.parametrize(
    "release", [pytest.param(r, marks=pytest.mark.slow) for r in RECORD.releases[:-1]] + ["1.0.1"]
)
def test_every_event_runs_clean_while_pages_move(release):
    for layout in layouts_of(release):
        case, settings = every_event(), {"enable_unified_memory": True, **layout}
        expected = EXPECTED_SITUATIONS | {"compaction-move"}
        if release != "1.0.1":  # These have unified-zeroes-page-in-use and session-state-past-turn.
            settings["races"] = release != "0.5.23" and layout["model"] != "mla+mamba"
            if "speculative_algorithm" in layout:
                kept = (each for each in case.events if getattr(each, "id", "") != "ask again")
                case, expected = replace(case, events=tuple(kept)), expected - {"session-turn"}
        result = slotsim.run(case, engine=release, settings=settings)
        assert (result.findings, result.rejected) == ((), {}), layout
        assert set(result.reached) >= expected, layout
        assert result.outputs["hit"] == continuation((42,) * 128 + (43,) * 190, 12)


def test_the_pools_take_bytes_from_each_other():
    crowd = [submit(f"short {n}", f"{50 + n}*8", 2) for n in range(12)]
    before = submit("long", "42*500", 2), finish("long")
    after = finish("short 11"), submit("second", "43*490", 2), submit("third", "44*290", 2)
    case = unified(*before, *crowd, *after, max_running_requests=12)
    result = slotsim.run(case, engine="1.0.1")
    assert result.findings == ()
    assert {"bytes-short", "bytes-change-pool"} <= set(result.reached)


FAULTS = {
    "page not copied": (BAND, "self._move_pages(src_pages_t, dst_pages_t)", "pass", "content", ""),
    "inverse table": (
        BAND,
        "self.ids.physical_to_virtual.index_fill_(0, src_pages_t, -1)",
        "pass",
        "counter",
        "the two tables disagree",
    ),
    "pending page lost": (
        BAND,
        "self.release(ready, Release.FREE, host=None if host is None else host[:count])",
        "pass",
        "leak",
        "-physical slot",
    ),
    "live total": (
        BAND,
        "self.live_page_count -= int(freed_p_pages.shape[0])",
        "pass",
        "counter",
        "allocated_count()",
    ),
    "stale total": (BAND, "obj._capacity_epoch += 1", "pass", "counter", "verify_byte_accounting"),
    "scratch kept": (CHAIN, "band.free(rows)", "pass", "leak", "still bound to free ids"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_each_check_of_the_physical_side_can_fail(name):
    *edit, kind, words = FAULTS[name]
    drafts = {"speculative_algorithm": "NEXTN"} if name == "scratch kept" else {}
    case = unified(*MOVES, **drafts)
    assert slotsim.run(case, engine="1.0.1").findings == ()
    finding = edited(*edit, case).findings[0]
    assert finding.kind == kind
    assert words in finding.message


def digests_with_and_without_a_second_census(case, engine):
    def advance(loop, now_ms):
        signal = loop.step(now_ms)
        loop.server.census()
        return signal

    return execute(case, engine, advance=advance).digest, execute(case, engine).digest


def test_a_census_inside_a_free_group_changes_nothing():
    case = unified(submit("a", "41*30", 1), submit("b", "41*30", 1))
    watched, plain = in_worker(digests_with_and_without_a_second_census, case)
    assert watched == plain


def test_two_bands_on_the_same_bytes_are_found():
    ends = {"self.min_page_index else:": "self.num_pages\n        else:", "self.num_pages - 1": "0"}
    changes = [
        {"file": BAND, "old": f"watermark_physical = {old}", "new": f"watermark_physical = {new}"}
        for old, new in ends.items()
    ]
    found = in_worker(layouts.edited, changes, unified(*MOVES)).findings
    assert any("of unified memory belong to both" in each.message for each in found)


@pytest.mark.parametrize("core", ["python", "rust"])
def test_a_replay_lays_blame_in_virtual_ids(core):
    finding = run_with("tail-freed-twice", unified(*MOVES, core=core)).findings[0]
    assert (finding.kind, finding.pool, finding.station) == ("double-owner", "kv", "donate")
    assert finding.function == "free_kv_row_segments"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"model": "full"}, "only supports hybrid"),
        ({"speculative_num_draft_tokens": 4}, "NGRAM|only supports --speculative-algorithm"),
        ({"model": "mla+mamba", "dcp_size": 2}, "with dcp_size"),
        ({"enable_int8_mamba_checkpoint": True}, "int8"),
    ],
)
def test_what_cannot_start_is_refused(settings, words):
    with pytest.raises(slotsim.SlotsimError, match=words):
        slotsim.run(unified(*MOVES), engine="1.0.1", settings=settings)

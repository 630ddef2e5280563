"""The host pool as a staging buffer: each way through it is clean, and each hold can be missed."""

import re

import pytest
from sglang_backend.edited import run_edited
from sglang_backend.planted import NEWEST, in_worker
from sglang_backend.traffic import finish, scenario, submit
from store.cases import ABORT, CASES, IN_READ, RETURNS, STORED, fail, with_store

from slotsim.backend.edits import Edit
from slotsim.errors import Unsupported
from slotsim.sim.dispatch import run_on

pytestmark = pytest.mark.sglang

PIPELINE = "sglang/srt/mem_cache/buffer_mode/pipeline.py"
STAGED = {"hicache_host_memory_mode": "buffer_only", "context_length": 768}
BELOW_A_PREFIX = (*STORED, submit("start", "42*64 45", 1), finish("start"))


def test_a_prompt_comes_back_through_the_buffer_or_is_computed_again():
    for name, model in (("hit", "swa+mamba"), ("abort in a partial read", "full")):
        case = CASES[name]
        assert case.problems(run_on(NEWEST, case.scenario(model=model, config=STAGED))) == []


def test_a_read_whose_prefix_is_evicted_meanwhile_is_made_again():
    events = (fail("read", "slow"), RETURNS, IN_READ, {"do": "evict", "pool": "kv", "count": 4096})
    unpinned = {"hicache_host_memory_mode": "buffer_only"}
    result = run_on(NEWEST, with_store(*BELOW_A_PREFIX, *events, config=unpinned))
    assert result.findings == () and result.reached["load-back"] == 2


PLANTED = {
    "self._free_staging_now(entry.host_indices, entry.aux_xfers)": "leak: host-kv",
    "self._free_staging_now(f.host_indices, f.aux_xfers)": "leak: host-kv",
    "self._cache.dec_lock_ref(snapshot.node_id, entry.lock_params)": "lock: ",
    "self._cache.tree_core.dec_full_pin(lock.node_id)": "lock: ",
    "cc.prefetch_tokens_occupied -= f.occupied_tokens": "counter: prefetch_tokens_occupied",
    "self.write_staged_tokens_ -= entry.occupied_units": "counter: write_staged_tokens_",
    "self.write_backlog_tokens_ -= span[1]": "counter: write_backlog_tokens_",
    "pools.discard(pool)": "leak: tree node .* is marked as being written",
    "self.anchor_locked_tokens_ -= lock.tokens": "counter: anchor_locked_tokens_",
}


def test_a_give_back_that_is_dropped_is_red_and_the_control_is_green():
    case = with_store(*BELOW_A_PREFIX, RETURNS, config=STAGED)
    assert run_on(NEWEST, case).findings == ()
    for statement, words in PLANTED.items():
        result = in_worker(run_edited, [Edit(file=PIPELINE, old=statement, new="pass")], case)
        assert any(re.match(words, f"{f.kind}: {f.message}") for f in result.findings), statement


def test_a_staged_read_that_an_abort_does_not_give_back_is_a_leak():
    """The only row is taken, so the request still waits when its read has ended."""
    ahead = (submit("ahead", "7*16", 60), {"do": "decode", "id": "ahead"})
    events = (*STORED, *ahead, RETURNS, IN_READ, {"do": "wait", "ms": 40}, ABORT)
    case = with_store(*events, config=STAGED | {"max_running_requests": 1})
    assert run_on(NEWEST, case).findings == ()
    statement = "self._free_staging_now(staged.host_indices, staged.aux_xfers)"
    result = in_worker(run_edited, [Edit(file=PIPELINE, old=statement, new="pass")], case)
    assert [(each.kind, each.pool) for each in result.findings] == [("leak", "host-kv")]


def test_a_window_may_be_evicted_while_it_is_loaded_since_the_streams_keep_the_order():
    """SGLang has a switch for this edit. The request's lock then moves on before the copy ends."""
    stored = submit("a", "50*32", 1), finish("a"), {"do": "wait", "ms": 19}, {"do": "flush"}
    sim = {"model": "swa", "store": True, "prefetch_threshold": 32, "latency_ms": {"store": 2.0}}
    case = scenario(
        *stored,
        submit("b", "50*114", 1),
        sim=sim,
        enable_hierarchical_cache=True,
        hicache_host_memory_mode="buffer_only",
        max_running_requests=1,
        max_total_tokens=192,
        swa_full_tokens_ratio=0.5,
    )
    old = "not is_finished and envs.SGLANG_OPT_UNIFIED_CACHE_FREE_OUT_OF_WINDOW_SLOTS.get()"
    edit = Edit(file="sglang/srt/mem_cache/unified_radix_cache.py", old=old, new="False")
    result = in_worker(run_edited, [edit], case)
    assert result.findings == () and result.reached["load-back"] and result.reached["eviction-swa"]
    wait = "device_module.current_stream().wait_event(self.load_events[layer_index])"
    unordered = Edit(file="sglang/srt/managers/cache_controller.py", old=wait, new="pass")
    assert "race" in [each.kind for each in in_worker(run_edited, [edit, unordered], case).findings]


def test_it_is_refused_without_a_store():
    with pytest.raises(Unsupported, match="needs store = true"):
        run_on(NEWEST, scenario(RETURNS, enable_hierarchical_cache=True, **STAGED))

"""SGLang's hierarchical cache: it runs clean, and each check of it can fail."""

import pytest
from host.returns import (
    EVICTED,
    PUSHED_OUT,
    RETURNS,
    SETTLE,
    WARMED,
    assert_comes_back,
    round_trip,
    with_host,
)
from sglang_backend.edited import run_edited, suspects_edited
from sglang_backend.planted import in_worker

import slotsim
from slotsim.backend.edits import Edit

pytestmark = pytest.mark.sglang

TREE = "sglang/srt/mem_cache/unified_radix_cache.py"
CONTROLLER = "sglang/srt/managers/cache_controller.py"
DIRECT = {"hicache_io_backend": "direct", "hicache_mem_layout": "page_first_direct"}


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "mla", "policy": "write_through_selective", "dcp_size": 2, "evicts": True},
        {"model": "swa", "policy": "write_back", "hicache_mem_layout": "layer_first"},
        {"model": "swa+mamba", "page_size": 16, **DIRECT},
        {
            "model": "mla+mamba",
            "policy": "write_back",
            "enable_unified_memory": True,
            "evicts": True,
        },
        {"model": "full", "speculative_algorithm": "EAGLE", "speculative_num_draft_tokens": 3},
    ],
    ids=lambda settings: settings["model"],
)
def test_a_prompt_comes_back_from_the_host_with_the_right_tokens(settings):
    assert_comes_back("1.0.1", round_trip(**settings))


def test_a_report_on_the_rust_core_says_what_that_hides():
    case = round_trip(model="mamba", sim={"tree_core": "rust"})
    unchecked = " ".join(assert_comes_back("1.0.1", case).info.unchecked)
    assert "host locks" in unchecked
    assert "each host-mamba slot" in unchecked


def evicted_from_host(pool, **settings):
    evict = {"do": "evict", "pool": pool, "count": 512}
    return with_host(*WARMED, *PUSHED_OUT, evict, SETTLE, **settings)


NOT_FREED = Edit(
    file=TREE,
    old="self.components[ct].free_host_values(host_frees.pop(ct))",
    new="del host_frees[ct]",
)
STATE_NOT_FREED = Edit(
    file=TREE,
    old=NOT_FREED.old,
    new="ids = host_frees.pop(ct); ct == 2 or self.components[ct].free_host_values(ids)",
)
LOCK_KEPT = Edit(file=TREE, old="self.dec_host_lock_ref(node, host_lock_params)", new="pass")
LOCK_BACK_TWICE = Edit(file=TREE, old=LOCK_KEPT.old, new=f"{LOCK_KEPT.old}; {LOCK_KEPT.old}")
LOCK_KEPT_IN_ADAPTER = Edit(
    file="sglang/srt/mem_cache/rust_tree_core/adapter.py",
    old="self._binding.dec_host_lock_ref(",
    new="_ = (",
)
WRITTEN_BACKWARDS = Edit(
    file=CONTROLLER,
    old="transfers = self._l2_transfers(host_indices, device_indices, pool_transfers) completion",
    new="transfers = self._l2_transfers(host_indices.flip(0), device_indices, pool_transfers)\n"
    "        completion",
)
LOADED_BACKWARDS = Edit(
    file=TREE,
    old="self._commit_load_back(node_id, device_indices, kv_xfer, comp_xfers) self.name",
    new="self._commit_load_back(node_id, device_indices.flip(0), kv_xfer, comp_xfers); self.name",
)
NOT_WAITED_FOR = Edit(
    file=CONTROLLER, old="self.events[self.consumer_index].wait(threshold)", new="pass"
)
ACKED_EARLY = [
    Edit(file=TREE, old="if not ack.finish_event.query(): break", new="pass"),
    Edit(
        file=TREE,
        old="ack = cc.ack_write_queue.pop(0) ack.finish_event.synchronize()",
        new="ack = cc.ack_write_queue.pop(0)",
    ),
]
BRIEFLY = {"do": "wait", "ms": 10}
RUST, SLOW_WRITES = {"tree_core": "rust"}, {"latency_ms": {"write": 50}}
FAULTS = {
    "host leak": ([NOT_FREED], evicted_from_host("host-kv"), "leak", "host-kv"),
    "host leak, Rust": ([NOT_FREED], evicted_from_host("host-kv", sim=RUST), "leak", "host-kv"),
    "state leak": (
        [STATE_NOT_FREED],
        evicted_from_host("host-mamba", model="mamba"),
        "leak",
        "host-mamba",
    ),
    "host lock kept": ([LOCK_KEPT], round_trip(), "lock", "host-kv"),
    "host lock kept, Rust": ([LOCK_KEPT_IN_ADAPTER], round_trip(sim=RUST), "lock", "host-kv"),
    "host lock back twice, Rust": ([LOCK_BACK_TWICE], round_trip(sim=RUST), "crash", None),
    "wrong on the host": ([WRITTEN_BACKWARDS], with_host(*WARMED), "content", "host-kv"),
    "wrong on the device": ([LOADED_BACKWARDS], round_trip(), "content", "kv"),
    "no wait for a layer": ([NOT_WAITED_FOR], round_trip(), "race", "kv"),
    "early ack": (
        ACKED_EARLY,
        with_host(*WARMED[:2], BRIEFLY, EVICTED, sim=SLOW_WRITES),
        "double-owner",
        "kv",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_each_check_can_fail(name):
    changes, case, kind, pool = FAULTS[name]
    assert slotsim.run(case, engine="1.0.1").findings == ()
    finding = in_worker(run_edited, changes, case).findings[0]
    assert (finding.kind, finding.pool) == (kind, pool)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "function"),
    [("host lock kept", "loading_check"), ("wrong on the host", "start_writing")],
)
def test_the_edited_function_is_among_the_first_suspects(name, function):
    changes, case, *_ = FAULTS[name]
    suspects = in_worker(suspects_edited, changes, case)
    assert function in [each.function for each in suspects[:3]]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"model": "mamba", "enable_int8_mamba_checkpoint": True}, "int8"),
        ({"disable_radix_cache": True}, "disable.radix.cache"),
        (
            {"hicache_io_backend": "direct", "hicache_mem_layout": "page_first"},
            "hicache_mem_layout",
        ),
        ({"model": "mamba", "hicache_mem_layout": "layer_first"}, "layout"),
        ({"dcp_size": 2}, "MLA"),
    ],
)
def test_what_cannot_start_is_refused_with_its_reason(settings, words):
    with pytest.raises(slotsim.SlotsimError, match=words) as raised:
        slotsim.run(with_host(RETURNS, **settings), engine="1.0.1")
    assert "slotsim does not know" not in str(raised.value)

"""Each check goes red for a fault planted in vLLM 0.35.0, beside a clean control."""

import pytest
from vllm_backend import cases

from slotsim.backend.edits import Edit
from slotsim.errors import Uncheckable

pytestmark = pytest.mark.vllm

POOL, SCHEDULER = "v1/core/block_pool.py", "v1/core/sched/scheduler.py"
MANAGERS = "v1/core/single_type_kv_cache_manager.py"
OFFLOADING = "distributed/kv_transfer/kv_connector/v1/offloading/scheduler.py"
SIMPLE = "v1/simple_kv_offload/manager.py"
SKIPPED = "return max(0, num_computed_tokens - self.num_retained_tokens)"

FAULTS = {
    "a finished request is not freed": (
        (SCHEDULER, "self._free_request_blocks(request) del self.requests", "del self.requests"),
        cases.HIT,
        ("leak", "kv", "donate"),
    ),
    "a hit stays on the free list": (
        (POOL, "if block.ref_cnt == 0: self.free_block_queue.remove(block)", "pass"),
        cases.HIT,
        ("double-owner", "kv", "admit"),
    ),
    "a copy takes no reference": (
        (MANAGERS, "cow_block.ref_cnt += 1", "pass"),
        cases.PARTIAL_HIT,
        ("lock", "kv", "admit"),
    ),
    "a copy is never sent": (
        (SCHEDULER, "= kv_cache_block_copies or None", "= None"),
        cases.PARTIAL_HIT,
        ("content", "kv", "prefill"),
    ),
    "an eviction leaves its key": (
        (POOL, "block_hashes = [block.block_hash]", "block_hashes = []"),
        cases.CROWDED,
        ("counter", "kv", "decode"),
    ),
    "a window is freed a block early": (
        (MANAGERS, SKIPPED, SKIPPED.replace("tokens -", "tokens + 4 -")),
        cases.scenario(
            cases.submit("a", "42*40", 1),
            model="swa",
            max_num_batched_tokens=8,
            async_scheduling=False,
            enable_prefix_caching=False,
        ),
        ("content", "kv", "prefill"),
    ),
    "a window is never freed": (
        (MANAGERS, SKIPPED, "return 0"),
        cases.WINDOW,
        ("hoard", "kv", "decode"),
    ),
    "a spent state is kept": (
        (
            MANAGERS,
            "if blocks[i].is_null: continue freed.append(blocks[i])",
            "if blocks[i].is_null: break\n            freed.append(blocks[i])",
        ),
        cases.STATES,
        ("hoard", "kv", "prefill"),
    ),
    "a block is not sent to the worker": (
        (MANAGERS, "return null_blocks + cow_blocks + new_blocks", "return new_blocks[1:]"),
        cases.CROWDED,
        ("foreign-id", "kv", "decode"),
    ),
    "a draft model gets no room": (
        (SCHEDULER, "= vllm_config.num_lookahead_tokens", "= 0"),
        cases.scenario(cases.submit("a", "42*8", 4), spec_method="eagle"),
        ("foreign-id", "kv", "prefill"),
    ),
    "a store is not flushed": (
        (OFFLOADING, "jobs_to_flush=self._current_batch_jobs_to_flush,", "jobs_to_flush=set(),"),
        cases.overwritten("offloading"),
        ("race", "kv", "prefill"),
    ),
    "a free is not deferred": (
        (SCHEDULER, "self.defer_block_free = True", "pass"),
        cases.LOAD_BEHIND_ABORT,
        ("race", "kv", "transfer"),
    ),
    "a load keeps its host chunks": (
        ("v1/kv_offload/cpu/manager.py", "chunk.ref_cnt -= 1", "pass"),
        cases.returning("offloading"),
        ("lock", "host-kv", "transfer"),
    ),
    "a store keeps its host blocks": (
        (
            SIMPLE,
            "self.cpu_block_pool.free_blocks(cpu_blocks) self._gpu_block_pool.free_blocks( (",
            "self._gpu_block_pool.free_blocks((",
        ),
        cases.returning("simple"),
        ("leak", "host-kv", "transfer"),
    ),
    "a store fills the wrong blocks": (
        (SIMPLE, "store_cpu_blocks=store_cpu,", "store_cpu_blocks=store_cpu[::-1],"),
        cases.returning("simple"),
        ("content", "host-kv", "transfer"),
    ),
    "the end of a load is lost": (
        (SCHEDULER, "self.finished_recving_kv_req_ids.add(req_id)", "pass"),
        cases.returning("offloading"),
        ("stall", None, "transfer"),
    ),
    "a token is sent twice": (
        (
            SCHEDULER,
            "new_token_ids=new_token_ids, finish_reason=finish_reason,",
            "new_token_ids=new_token_ids * 2, finish_reason=finish_reason,",
        ),
        cases.HIT,
        ("content", None, "donate"),
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_caught_at_its_station(name):
    (file, old, new), case, expected = FAULTS[name]
    edit = Edit(file=f"vllm/{file}", old=old, new=new)
    finding = cases.in_worker(cases.examine_with, edit, case).findings[0]
    assert (finding.kind, finding.pool, finding.station) == expected
    assert finding.site.startswith("vllm/")
    assert cases.run(case).findings == ()


def test_a_leak_shows_the_line_that_drew_the_block():
    (file, old, new), case, _ = FAULTS["a finished request is not freed"]
    edit = Edit(file=f"vllm/{file}", old=old, new=new)
    life = cases.in_worker(cases.examine_with, edit, case).findings[0].life
    assert life[0].site.startswith(f"vllm/{MANAGERS}:")
    assert (life[0].before, life[-1].after) == ("free", "nobody")


def test_a_reset_that_fails_with_nothing_held_is_not_excused():
    old = "if self.connector.reset_cache() is False:"
    edit = Edit(file=f"vllm/{SCHEDULER}", old=old, new="if True:")
    case = cases.scenario(*cases.served("a", "42"), {"do": "pause"}, sim={"connector": "simple"})
    finding = cases.in_worker(cases.examine_with, edit, case).findings[0]
    assert finding.kind == "crash"
    assert "Failed to reset the KV connector cache" in finding.message


@pytest.mark.parametrize("asked", ["self.addresses", "self.collective_rpc('new')[0] + 1"])
def test_what_only_a_replaced_part_has_is_no_crash_of_vllm(asked):
    old = "self.model_executor.reset_encoder_cache()"
    edit = Edit(file="vllm/v1/engine/core.py", old=old, new=asked)
    case = cases.scenario(*cases.served("a", "42"), {"do": "pause"})
    with pytest.raises(Uncheckable, match="a layout that slotsim does not know"):
        cases.in_worker(cases.examine_with, edit, case)

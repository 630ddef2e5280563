"""SGLang's storage threads over our store: each failure is survived, and each check can fail."""

import re
from pathlib import Path

import pytest
from sglang_backend import layouts
from sglang_backend.edited import run_edited
from sglang_backend.planted import NEWEST, in_worker
from sglang_backend.traffic import finish, scenario, submit
from store.cases import ABORT, CASES, IN_READ, RETURNS, STORED, WARM, fail, with_store

import slotsim
from slotsim.backend.edits import Edit
from slotsim.sim.dispatch import run_on

pytestmark = pytest.mark.sglang

TREE = "sglang/srt/mem_cache/unified_radix_cache.py"
CONTROLLER = "sglang/srt/managers/cache_controller.py"
ON_HOST = {"do": "wait", "ms": 100}


def evict(pool):
    return {"do": "evict", "pool": pool, "count": 4096}


@pytest.mark.parametrize("name", CASES)
def test_a_failure_of_the_store_costs_no_slot_and_no_answer(name):
    case = CASES[name]
    assert case.problems(run_on(NEWEST, case.scenario(store_zero_copy=True))) == []


@pytest.mark.parametrize(
    ("model", "core"),
    [("mamba", "rust"), ("swa", "python")]
    + [
        pytest.param(model, core, marks=pytest.mark.slow)
        for model, core in (("mla", "rust"), ("swa+mamba", "rust"), ("mla+mamba", "python"))
    ],
)
def test_each_kind_of_model_comes_back_from_the_store(model, core):
    for case in (CASES["hit"], CASES["abort in a partial read"]):
        assert case.problems(run_on(NEWEST, case.scenario(model=model, tree_core=core))) == []


def test_a_state_that_cannot_be_read_spoils_the_kv_that_could():
    case = with_store(*STORED, fail("read", pool="mamba"), RETURNS, model="mamba")
    result = run_on(NEWEST, case)
    assert result.findings == ()
    assert {"store-read", "store-read-short"} <= result.reached.keys()
    assert "store-hit" not in result.reached


def test_a_failure_that_no_call_meets_is_reported_as_skipped():
    result = run_on(NEWEST, with_store(fail("read"), fail("write"), *WARM))
    assert result.findings == () and "store-write-short" in result.reached
    (skipped,) = result.skipped
    assert '"read"' in skipped and skipped.endswith(": no such call came after it")


def test_a_window_that_is_on_the_host_without_its_kv_is_no_leak():
    case = scenario(
        *(submit("a", "50*189", 1), finish("a"), submit("b", "50*189 51*2", 1), finish("b")),
        {"do": "evict", "pool": "kv", "count": 1},
        sim={"model": "swa", "sliding_window": 32, "store": True, "tree_core": "rust"},
        hicache_write_policy="write_back",
    )
    result = run_on(NEWEST, case)
    assert result.findings == () and "write-back" in result.reached


_WRITING = (fail("write", "slow"), *WARM, ON_HOST)
_BELOW_A_CACHED_PREFIX = (*STORED, submit("start", "42*64 45", 1), finish("start"), ON_HOST)
PLANTED = {
    "an aborted read's slots are never freed": (
        Edit(file=TREE, old="if operation.ack_releases_incomplete_host_indices:", new="if False:"),
        CASES["abort in a slow read"].events,
        "leak: host-kv",
    ),
    "an abort frees what the store has yet to fill": (
        Edit(file=TREE, old="info.host_indices[:completed_tokens],", new="info.host_indices,"),
        CASES["abort in a slow read"].events,
        "double-owner: host-kv",
    ),
    "an abort keeps the anchor's lock": (
        Edit(
            file=TREE,
            old="self.dec_host_lock_ref(info.anchor_node_id, info.anchor_lock_params)",
            new="pass",
        ),
        (*_BELOW_A_CACHED_PREFIX, RETURNS, IN_READ, ABORT),
        "lock: ",
    ),
    "a write does not keep its source": (
        Edit(
            file=TREE,
            old="self._backup_requested_tokens[operation_id] = (",
            new="self.dec_host_lock_ref(*self.ongoing_backup.pop(operation_id)); _ = (",
        ),
        (*_WRITING, evict("kv"), evict("host-kv")),
        "double-owner: .* on the free list while held by transfer to the store",
    ),
    "a write's source is overwritten": (
        Edit(
            file=TREE,
            old="self._raise_if_storage_workers_died()",
            new="self.ongoing_backup and self.cache_controller.storage_host_pool.kv_buffer.zero_()",
        ),
        _WRITING,
        "content: .* overwritten before a backup to the store had ended",
    ),
    "a partial read counts as whole": (
        Edit(file=CONTROLLER, old="if not results[i]:", new="if False:"),
        CASES["read is partial"].events,
        "content: .*host-kv",
    ),
    "a prefetch stays in the budget": (
        Edit(
            file=TREE,
            old="self.cache_controller.prefetch_tokens_occupied -= len(prefetch_key)",
            new="pass",
        ),
        CASES["hit"].events,
        "counter: prefetch_tokens_occupied",
    ),
    "an error ends the thread": (
        Edit(
            file=CONTROLLER,
            old='logger.exception( "HiCache backup failed after %d tokens", '
            "operation.completed_tokens )",
            new="raise",
        ),
        CASES["write raises"].events,
        "crash: StoreDown",
    ),
    "a read's end is not heard": (
        Edit(file=TREE, old="if ack.completed_req:", new="if False:"),
        CASES["hit"].events,
        "stall: request back never finishes",
    ),
}


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_fault_is_red_and_its_control_is_green(name):
    edit, events, words = PLANTED[name]
    case = with_store(*events, store_zero_copy=True)
    assert run_on(NEWEST, case).findings == ()
    found = [f"{f.kind}: {f.message}" for f in in_worker(run_edited, [edit], case).findings]
    assert any(re.match(words, each) for each in found), found


def test_a_prefetch_that_is_never_closed_is_a_leak_though_no_slot_or_lock_shows_it():
    old = 'reason="dropped") info = self.ongoing_prefetch.get(request)'
    edit = Edit(file=TREE, old=old, new='reason="dropped"); info = None')
    case = with_store(*WARM, policy="best_effort", tree_core="python")
    assert run_on(NEWEST, case).findings == ()
    (found,) = in_worker(run_edited, [edit], case).findings
    assert found.kind == "leak" and "transfer prefetch is still in" in found.message


def test_a_backup_that_is_never_closed_keeps_its_host_lock_on_the_rust_core():
    edit = Edit(file=TREE, old="_drain_backup() _drain_release()", new="_drain_release()")
    case = with_store(*WARM, policy="best_effort", tree_core="rust")
    assert run_on(NEWEST, case).findings == ()
    (found,) = in_worker(run_edited, [edit], case).findings
    assert (found.kind, found.pool, found.note) == ("lock", "host-kv", "held by transfer backup")


def test_the_page_s_example_aborts_a_request_in_a_partial_read():
    page = (Path(__file__).parents[2] / "docs" / "store.md").read_text()
    result = run_on(NEWEST, slotsim.loads(page.split("```toml")[1].partition("```")[0]))
    assert (result.findings, result.skipped) == ((), ())
    assert {"abort-in-read", "store-read-short"} <= result.reached.keys()


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (scenario(fail("read")), "Set store = true"),
        (scenario(evict("host-kv")), "Set enable_hierarchical_cache = true"),
        (with_store(evict("host-mamba")), "no host-mamba pool"),
        (with_store(fail("read", pool="mamba")), "no mamba pool"),
        (with_store(RETURNS, config={"enable_hierarchical_cache": False}), "a tier of the host"),
    ],
)
def test_what_needs_a_tier_is_refused_without_it(case, words):
    with pytest.raises(slotsim.SlotsimError, match=words):
        run_on(NEWEST, case)


@pytest.mark.slow
def test_a_search_has_one_digest_in_any_process_and_with_any_number_of_workers(cli):
    search = ("fuzz", "--engine", "1.0.1", "--set", "store=true", "--set", "model=full", "--json")
    search += ("--set", "enable_streaming_session=false", "--runs", 8, "--allow-known")
    one, two = (
        cli(*search, "--workers", count, "--out", count, env={"PYTHONHASHSEED": str(count)}).json
        for count in (1, 2)
    )
    assert one["runs"] == 8 and one["reached"]["store-read"]
    assert (one["digest"], one["reached"]) == (two["digest"], two["reached"])


def test_the_scheduler_waits_for_a_store_call_before_it_compacts_a_unified_host_pool():
    """The call holds a lease on the pool's layout, which is its own thread's alone."""
    lengths = {
        "a": ("51*192 44", 1),
        "b": ("52*153", 12),
        "c": ("50*65 42", 4),
        "d": ("54*307", 12),
    }
    sim = {"model": "swa", "sliding_window": 16, "store": True, "prefetch_threshold": 64}
    case = scenario(
        *(submit(name, *each) for name, each in lengths.items()),
        sim=sim | {"window_free_interval": 4, "early_window_unlock": True},
        chunked_prefill_size=64,
        enable_unified_memory=True,
        hicache_ratio=0.25,
        hicache_write_policy="write_back",
        max_running_requests=2,
        max_total_tokens=384,
    )
    assert run_on(NEWEST, case).findings == ()
    file = "sglang/srt/mem_cache/kv/memory/host_backing.py"
    old = "while self._layout_users: self._layout_condition.wait()"
    waits = {"file": file, "old": old, "new": "assert not self._layout_users, 'it would wait'"}
    assert "it would wait" in in_worker(layouts.edited, [waits], case).findings[0].message
    reworded = "assert self._layout_condition.wait_for(lambda: not self._layout_users, 60)"
    assert in_worker(layouts.edited, [waits | {"new": reworded}], case).findings == ()

"""A run that is read only where it has changed has the outcome of one that is read in full."""

import functools
from unittest import mock

import pytest
import torch
from changes import both_ways as ways
from changes import crowds
from hypothesis import given, settings
from hypothesis import strategies as st
from sglang_backend import planted
from sglang_backend import test_with_planted_faults as in_sglang
from vllm_backend import cases as on_vllm
from vllm_backend import test_planted_in_vllm as in_vllm

import slotsim
from slotsim.backend import loading
from slotsim.backend.builtin.faults import FAULTS
from slotsim.backend.edits import Edit
from slotsim.backend.operations import Access, Stream
from slotsim.backend.protocol import Target
from slotsim.errors import SlotsimError
from slotsim.scenarios.validate import scenario_from
from slotsim.sim import readings
from slotsim.sim.runner import execute
from slotsim.sim.workers.kept import perform
from slotsim.strategies import scenarios

SHARED_FAULTS = [name for name in FAULTS if isinstance(FAULTS[name].part, type)]


@functools.cache
def built_in(fault=None, backend="reference", device="cpu"):
    return loading.load(Target(backend=backend, fault=fault, device=device))


def crowd(events, sim=None, **config):
    config = {"max_total_tokens": 32_768, "page_size": crowds.PAGE_TOKENS, **config}
    config.setdefault("max_running_requests", 8)
    return scenario_from(
        {"events": events, "sim": {"model": "full", **(sim or {})}, "config": config}
    )


def assert_seen_by_a_part(in_part, in_full, counts):
    """The first run stopped at the right step, before any replay."""
    assert in_part == in_full
    assert counts.total() == in_full[2]


def assert_equal_and_mostly_in_part(outcomes):
    for in_part, in_full, _ in outcomes:
        assert in_part == in_full
    parts, wholes = (sum(each[2][way] for each in outcomes) for way in ("part", "whole"))
    assert parts > 5 * wholes


@settings(max_examples=20)
@given(scenarios(options=True), st.sampled_from([None, *SHARED_FAULTS]))
def test_both_ways_are_equal_for_any_scenario_and_fault(scenario, fault):
    assert_seen_by_a_part(*ways.both_ways(scenario, built_in(fault)))


@pytest.mark.parametrize("fault", SHARED_FAULTS)
def test_a_part_shows_each_planted_fault_at_its_own_step(fault):
    in_part, in_full, counts = ways.both_ways(slotsim.load(fault), built_in(fault))
    assert_seen_by_a_part(in_part, in_full, counts)
    assert in_full[0]


@pytest.mark.parametrize(
    "scenario", [crowd(crowds.nodes(40)), crowd(crowds.requests(140), max_total_tokens=512)]
)
def test_a_small_crowd_or_pool_is_always_read_in_full(scenario):
    parts = []
    see = [lambda moment: parts.append(moment.census.part)]
    execute(scenario, built_in(), observers=see, in_part=True)
    assert set(parts) == {None}


@pytest.mark.parametrize("grow", [crowds.requests, crowds.nodes, crowds.sessions])
def test_what_is_read_grows_no_faster_than_the_traffic(grow):
    def read_count(count):
        sizes = []

        def see(moment):
            sizes.extend(1 + len(pool.entries) + len(pool.holds) for pool in moment.census.pools)

        scenario = crowd(grow(count), max_running_requests=count, enable_streaming_session=True)
        if grow is crowds.requests:
            scenario = crowd(grow(count))
        with mock.patch.object(readings, "CROWD", 8):
            assert not execute(scenario, built_in(), observers=[see], in_part=True).findings
        return sum(sizes)

    assert read_count(200) < 5 * read_count(50)


NODES, LATE_STEP = crowd(crowds.nodes(150)), 190


def test_a_write_to_the_free_list_is_caught_at_once():
    def tamper(backend):
        backend.cache.pools["kv"].free_list._ids[-200] = 1

    result, stops = ways.tampered(NODES, built_in(), LATE_STEP, tamper)
    assert [finding.kind for finding in result.findings] == ["double-owner", "leak"]
    assert stops == [LATE_STEP, LATE_STEP]


def test_a_finding_stands_if_its_replay_is_clean():
    spoilt = iter([[1], []])

    def tamper(backend):
        backend.cache.pools["kv"].free_list._ids.extend(next(spoilt))

    result, stops = ways.tampered(NODES, built_in(), LATE_STEP, tamper)
    assert (result.findings[0].step, len(stops)) == (LATE_STEP, 2)


def spoil_a_cached_page(backend):
    page = backend.cache.tree.nodes()[5].pages[0]
    backend.memory.storage.kv[page, 0] += 1
    return page


def test_a_small_tree_is_read_in_full_however_many_requests_wait():
    events = [crowds.submit(f"r{n}", f"{100 + n}*33", 1) for n in range(200)]
    result, stops = ways.tampered(crowd(events), built_in(), 60, spoil_a_cached_page)
    assert (result.findings[0].kind, stops) == ("content", [60, 60])


def test_a_node_that_an_operation_writes_to_is_read_at_once():
    def tamper(backend):
        written = [Access("kv", [spoil_a_cached_page(backend)])]
        Stream(backend.lanes, "stray").launch("load", writes=written)

    result, stops = ways.tampered(NODES, built_in(), LATE_STEP, tamper)
    assert (result.findings[0].kind, stops) == ("content", [LATE_STEP, LATE_STEP])


@pytest.mark.parametrize("spoils", [True, False])
def test_so_is_one_that_an_early_stage_of_a_forward_writes_to(spoils):
    def tamper(backend):
        page = spoil_a_cached_page(backend) if spoils else backend.cache.tree.nodes()[5].pages[0]
        Stream(backend.lanes, "stray").touch(writes=[Access("kv", [page])], lane="forward")

    scenario = crowd(crowds.nodes(150), {"races": False})
    result, stops = ways.tampered(scenario, built_in(), LATE_STEP, tamper)
    assert [finding.kind for finding in result.findings] == ["content"] * spoils
    assert stops == ([LATE_STEP, LATE_STEP] if spoils else [result.steps])


@pytest.mark.parametrize("count", [150, 280], ids=["at the end", "in its turn"])
def test_a_whole_reading_finds_what_no_step_touched_and_the_replay_names_the_step(count):
    def tamper(backend):
        backend.cache.tree.nodes()[5].page_locks += 1

    scenario = crowd(crowds.nodes(count))
    result, (noticed, replayed) = ways.tampered(scenario, built_in(), LATE_STEP, tamper)
    assert (result.findings[0].kind, result.findings[0].step) == ("lock", LATE_STEP)
    assert replayed == LATE_STEP < noticed <= LATE_STEP + readings.CROWD
    clean = execute(scenario, built_in())
    assert not clean.findings
    assert (noticed == clean.steps) == (count == 150)


@pytest.mark.parametrize("fault", ["swa-deferred-remap", "load-back-overtakes", None])
def test_the_torch_pool_is_checked_as_if_on_a_device(fault):
    scenario = slotsim.load(fault or "blind-reclaim")
    on_host = ways.both_ways(scenario, built_in(fault))
    with mock.patch("slotsim.backend.device_ids.is_left_in_place", return_value=True):
        assert ways.both_ways(scenario, built_in(fault, "torch")) == on_host


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("fault", [*SHARED_FAULTS, None])
def test_the_torch_pool_is_checked_on_a_gpu(fault):
    scenario = slotsim.load(fault or "blind-reclaim")
    on_host = ways.both_ways(scenario, built_in(fault))
    with mock.patch("slotsim.backend.device_ids._LEAST_IDS", 0):
        assert ways.both_ways(scenario, built_in(fault, "torch", "cuda")) == on_host


@pytest.mark.sglang
@pytest.mark.parametrize("core", ["python", "rust"])
def test_a_write_to_a_resting_sessions_row_is_caught_at_once(core):
    scenario = crowd(
        crowds.sessions(16),
        {"tree_core": core},
        enable_streaming_session=True,
        max_running_requests=16,
    )
    result, stops = planted.in_worker(ways.with_row_overwritten, scenario, 30)
    assert "session s0" in result.findings[0].message
    assert stops == [30, 30]


@pytest.mark.sglang
@pytest.mark.parametrize("core", ["python", "rust"])
def test_a_write_in_place_to_a_tree_that_has_long_been_unchanged_is_caught_at_once(core):
    kinds = {"slots": "double-owner", "hash": "content", "free list": "double-free"}
    if core == "python":
        kinds |= {"lock": "lock", "tokens": "content"}
    events = [crowds.submit("a", "100*40", 1), crowds.submit("b", "101*40", 12)]
    scenario, step = crowd(events, {"tree_core": core}, max_total_tokens=512), 18
    clean, *found = planted.in_worker(ways.with_writes_in_place, scenario, step, [None, *kinds])
    assert clean == ()
    assert [(each.kind, each.step) for (each,) in found] == [(k, step) for k in kinds.values()]


@pytest.mark.sglang
@pytest.mark.parametrize("fault", ["tail-freed-twice", None])
def test_sglangs_free_lists_are_checked_as_if_on_a_device(fault):
    scenario = in_sglang.scenario(*in_sglang.HIT)
    on_device, on_host = planted.in_worker(ways.with_lists_on_the_device, fault, scenario)
    assert on_device == on_host
    assert bool(on_host[0]) == bool(fault)


@pytest.mark.slow
@pytest.mark.sglang
@pytest.mark.parametrize("core", ["python", "rust"])
def test_both_ways_are_equal_on_sglang(core):
    cases = [(fault, case or slotsim.load(fault)) for fault, case, *_ in in_sglang.CASES[:-1]]
    cases += [("no-unlock", in_sglang.PLAIN)]
    cases += [("total-not-updated", in_sglang.PLAIN)] * (core == "python")
    for fault, case in cases:
        in_part, in_full, counts = planted.in_worker(
            ways.with_sglang_fault, fault, in_sglang.on_core(case, core)
        )
        assert_seen_by_a_part(in_part, in_full, counts)
        assert in_full[0]
    # Each splits a node of an earlier one, and the pool is too small for them all.
    events = [crowds.submit(f"r{n}", f"{100 + n % 80}*{2 + n // 80} 5*2", 1) for n in range(130)]
    scenario = crowd(
        events, {"tree_core": core}, page_size=1, max_total_tokens=400, max_running_requests=8
    )
    assert_equal_and_mostly_in_part(planted.in_worker(ways.each_both_ways, [scenario]))


@pytest.mark.sglang
def test_sglangs_own_check_sees_the_tree_that_a_crowded_run_ends_with():
    result, stops = planted.in_worker(ways.with_leaves_forgotten, crowd(crowds.nodes(4)))
    assert (result.findings[0].kind, len(stops)) == ("crash", 2)


@pytest.mark.sglang
def test_a_check_that_was_put_off_is_the_engines_crash_only_if_the_engine_raised():
    def run(cause):
        return planted.in_worker(ways.with_last_check_failing, cause, crowd(crowds.nodes(4)))

    assert run(None).findings == ()
    (crash,) = run("engine").findings
    assert (crash.raised.type, crash.function) == ("AssertionError", "sanity_check")
    with pytest.raises(SlotsimError, match="ValueError: ours"):
        run(ValueError("ours"))
    with pytest.raises(SlotsimError, match=r"^ours$"):
        run(SlotsimError("ours"))


@pytest.mark.slow
@pytest.mark.sglang
def test_both_ways_are_equal_with_sglangs_features():
    names = ["load-back-unfenced", "store-source-split", "abort-mid-write"]
    cases = [slotsim.load(name) for name in names]
    assert_equal_and_mostly_in_part(planted.in_worker(ways.each_both_ways, cases))


@pytest.mark.slow
@pytest.mark.sglang
def test_both_ways_are_equal_on_the_oldest_sglang():
    """It has a plain `RadixCache`, and its splits read all holders in the middle of a step."""
    events = [crowds.submit(f"r{n}", f"42*{256 - 64 * n} 43*80", 2) for n in range(4)]
    cases = [
        crowd(events, {"model": model}, page_size=1, max_running_requests=1)
        for model in ("full", "swa")
    ]
    job = functools.partial(ways.each_both_ways, cases)
    assert_equal_and_mostly_in_part(perform(Target(backend="sglang", engine="0.5.18"), job, 120))


@pytest.mark.slow
@pytest.mark.vllm
def test_both_ways_are_equal_on_vllm():
    outcomes = [
        on_vllm.in_worker(ways.with_edit, Edit(file=f"vllm/{file}", old=old, new=new), case)
        for (file, old, new), case, _ in in_vllm.FAULTS.values()
    ]
    for in_part, in_full, counts in outcomes:
        assert_seen_by_a_part(in_part, in_full, counts)
        assert in_full[0]
    assert_equal_and_mostly_in_part(outcomes)


@pytest.mark.vllm
def test_a_write_shows_at_a_step_whose_part_is_asked_for_twice():
    """An eviction from the host cache makes that step, and vLLM shows a write only once."""
    events = [each for n in range(8) for each in on_vllm.served(f"r{n}", f"{100 + n}*13")]
    case = on_vllm.scenario(*events, sim={"connector": "offloading"}, num_cpu_blocks=8)
    step, result, stops = on_vllm.in_worker(ways.with_a_write_at_a_second_round, case)
    assert ([each.kind for each in result.findings], stops) == (["content"], [step, step])

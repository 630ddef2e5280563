"""SGLang's two servers over our wire: all that a real wire can do to them is survived."""

import pytest
from disaggregation.cases import (
    ABORTED_IN_WRITE,
    CASES,
    CHUNKS,
    OFFLOAD,
    RADIX,
    A,
    event,
    fail,
    pair,
)
from disaggregation.sockets import run_without_sockets
from msgspec.structs import replace
from sglang_backend.planted import NEWEST, in_worker
from sglang_backend.traffic import scenario, submit

import slotsim
from slotsim.backend.sglang.record import RECORD
from slotsim.sim.dispatch import run_on, run_with
from slotsim.sim.workers.start import start_workers

pytestmark = pytest.mark.sglang


@pytest.mark.parametrize("name", CASES)
def test_trouble_on_the_wire_costs_no_slot_and_no_other_answer(name):
    case = CASES[name]
    assert case.problems(run_on(NEWEST, case.scenario())) == []


@pytest.mark.parametrize(
    ("model", "core", "overlaps", "page_size"),
    [("mamba", "rust", True, 4), ("swa", "python", False, 1)]
    + [
        pytest.param(*each, marks=pytest.mark.slow)
        for each in (
            ("full", "rust", False, 16),
            ("swa", "rust", True, 4),
            ("mamba", "python", False, 1),
            ("mla", "python", True, 1),
            ("swa+mamba", "python", True, 4),
        )
    ],
)
def test_each_kind_of_model_crosses_the_wire(model, core, overlaps, page_size):
    case = CHUNKS.scenario(
        {"model": model, "tree_core": core},
        disable_overlap_schedule=not overlaps,
        page_size=page_size,
        decode={} if "swa" in model else RADIX,
    )
    assert CHUNKS.problems(run_on(NEWEST, case)) == []


@pytest.mark.slow
@pytest.mark.parametrize("release", RECORD.releases[:-1])
def test_each_release_runs_on_two_servers(release):
    target = replace(NEWEST, engine=release)
    for case in (CASES["a retraction to the host pool"], CASES["a pause"]):
        assert case.problems(run_on(target, case.scenario())) == []


def test_no_socket_is_opened():
    case = CASES["a pause"]
    result, socket_count = in_worker(run_without_sockets, case.scenario())
    assert case.problems(result) == [] and socket_count == 0


def test_a_digest_is_the_same_in_a_fresh_process_and_after_other_runs():
    no_hold = pair(*ABORTED_IN_WRITE, sim={"deferred_release": False, "transfer_timeout_ms": 1})
    cases = [scenario(A, sim={"model": "full"}), pair(*ABORTED_IN_WRITE), no_hold]
    with start_workers(NEWEST, 1) as fresh:
        digests = [run_with(fresh, case).digest for case in cases]
    assert [run_on(NEWEST, case).digest for case in reversed(cases)] == digests[::-1]
    assert len(set(digests)) == len(cases)


def test_a_write_that_outlasts_its_hold_is_a_risk_and_fails_only_if_asked():
    events = (fail("slow", ms=40_000), *ABORTED_IN_WRITE[1:])
    result = run_on(NEWEST, pair(*events))
    assert result.verdict == "pass" and "write-outlasts-hold" in result.reached
    assert [(each.kind, each.server, each.pool) for each in result.risks] == [
        ("risk", "decode", "kv")
    ]
    asked = run_on(NEWEST, pair(*events, sim={"fail_on_risks": True}))
    assert [each.kind for each in asked.findings] == ["risk"] and asked.risks == ()


def test_without_a_hold_the_same_write_is_a_fault():
    result = run_on(NEWEST, pair(*ABORTED_IN_WRITE, sim={"deferred_release": False}))
    assert [(each.kind, each.server) for each in result.findings] == [("double-owner", "decode")]


def test_a_prompt_that_only_prefill_refuses_is_answered_in_its_words():
    result = run_on(NEWEST, pair(submit("a", "42*100"), prefill={"max_total_tokens": 64}))
    assert result.findings == () and "the server takes at most" in result.rejected["a"]


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (pair(A | {"n": 2}), "n runs on one server only"),
        (pair(event("open", session="chat", streaming=False)), "a session runs on one server only"),
        (pair(A, tp_size=2), "tp_size runs on one server only"),
        (pair(A, sim={"compare_cores": True}), "compared on one server only"),
        (pair(A, decode=OFFLOAD), "needs a store"),
        (pair(A, decode={"schedule_policy": "x"}), "on the decode server, .* no schedule_policy"),
    ],
)
def test_what_two_servers_cannot_run_is_refused(case, words):
    with pytest.raises(slotsim.SlotsimError, match=words):
        run_on(NEWEST, case)

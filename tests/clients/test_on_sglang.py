"""What clients send, on each release of SGLang, and with a fault in its code."""

import pytest
from clients import planted
from clients.cases import CASES, case, check_result
from sglang_backend.planted import in_worker

import slotsim
from slotsim.backend.sglang.record import RECORD

pytestmark = pytest.mark.sglang

_OLDER = [pytest.param(each, marks=pytest.mark.slow) for each in RECORD.releases[:-1]]
SKIPPED_CHUNKS = case(
    '{do="submit", id="a", prompt="42*600", generate=4, skip_insert=true}',
    '[sim]\nmodel = "full"\n[config]\nchunked_prefill_size = 128',
)


@pytest.fixture(scope="module", params=[*_OLDER, RECORD.releases[-1]])
def release(request):
    return request.param


@pytest.mark.parametrize("name", CASES)
def test_each_is_served_and_counted(release, name):
    check_result(name, slotsim.run(CASES[name], engine=release))


def test_chunks_that_may_not_be_inserted_stall_until_the_fix(release):
    findings = slotsim.run(SKIPPED_CHUNKS, engine=release).findings
    is_fixed = RECORD.releases.index(release) >= RECORD.releases.index("0.5.22")
    assert [each.kind for each in findings] == ([] if is_fixed else ["stall"])


@pytest.mark.parametrize("algorithm", ["NGRAM", "EAGLE"])
def test_logprobs_go_with_drafts(release, algorithm):
    settings = {"speculative_algorithm": algorithm, "speculative_num_draft_tokens": 3}
    result = slotsim.run(CASES["logprob-start"], engine=release, settings=settings)
    check_result("logprob-start", result)


def test_samples_follow_a_warm_up_and_hit_its_prompt():
    result = slotsim.run(CASES["parallel-samples"], engine="1.0.1")
    assert result.reached["prefix-hit"] == 4


def test_an_abort_during_the_warm_up_sends_no_sample():
    events = '{do="submit", id="a", prompt="42*9", generate=3, n=2}, {do="abort", id="a"}'
    result = slotsim.run(case(events), engine="1.0.1")
    assert (result.findings, result.outputs) == ((), {"a#1": (), "a#2": ()})


def test_abort_all_spares_what_a_pause_holds_back():
    events = '{do="pause"}, {do="submit", id="a", prompt="42", generate=9}, {do="abort_all"}'
    result = slotsim.run(case(events), engine="1.0.1")
    assert (result.findings, len(result.outputs["a"])) == ((), 9)


def test_a_session_that_is_closed_and_opened_at_once_has_not_timed_out():
    opened = '{do="open", session="s", streaming=false, timeout_ms=9000},'
    turn = '{do="submit", id="a", prompt="42", generate=1, session="s"}, {do="finish", id="a"},'
    again = '{do="close", session="s"},' + opened + '{do="wait", rounds=2}'
    result = slotsim.run(case(opened + turn + again), engine="1.0.1")
    assert (result.findings, result.skipped) == ((), ())
    assert "timeout-session" not in result.reached


@pytest.mark.parametrize(
    ("fault", "name", "kind"),
    [
        ("merged-batch-stays-prefill-only", "prefill-only", "stall"),
        ("first-token-stops", "ignore-eos", "content"),
        ("match-forgets-salt", "cache-salt", "content"),
        ("start-zero-is-no-bound", "logprob-start", "crash"),
        ("inserted-at-finish", "skip-insert", "content"),
        ("only-first-is-aborted", "abort-all", "content"),
        ("history-lacks-last-token", "plain-turn", "content"),
        ("deadline-is-ahead", "timeout-waiting", "content"),
        ("timed-out-without-release", "timeout-running", "stall"),
        ("timed-out-session-forgotten", "timeout-session", "leak"),
    ],
)
def test_a_fault_in_its_code_is_found(fault, name, kind):
    assert in_worker(planted.run_with, fault, CASES[name]).findings[0].kind == kind

"""The clock, the events that wait, the drain, and what counts as a stall."""

import pytest

import slotsim
from slotsim.tokens import continuation


def submit(name, prompt="7*100", generate=3, **more):
    return {"do": "submit", "id": name, "prompt": prompt, "generate": generate, **more}


def run(*events, **options):
    return slotsim.run({"events": events}, trace=True, **options)


def order(result, station):
    return [line.requests[0] for line in result.trace if line.station == station]


def test_the_drain_lets_every_request_finish_even_after_a_pause():
    result = run(submit("a"), {"do": "pause"})
    assert result.outputs == {"a": continuation([7] * 100, 3)}
    assert result.trace[-1].station == "idle"


def test_forwards_take_virtual_time():
    assert run(submit("a", "7*2000")).virtual_ms > run(submit("a", "7*20")).virtual_ms + 100


@pytest.mark.parametrize("overlap", [True, False])
def test_with_overlap_the_next_batch_launches_before_the_last_ones_donation(overlap):
    result = run(submit("a"), settings={"disable_overlap_schedule": not overlap})
    stations = [line.station for line in result.trace]
    assert (stations.index("decode") < stations.index("donate")) == overlap


def test_timed_events_race_and_ties_go_in_file_order():
    result = run(submit("late", at=500), submit("b", at=20), submit("a", at=20), submit("first"))
    assert list(dict.fromkeys(order(result, "admit"))) == ["first", "b", "a", "late"]
    assert 500 <= next(line.time_ms for line in result.trace if "late" in line.requests) < 510


def test_a_tie_between_a_wait_and_a_timed_event_goes_in_file_order():
    result = run({"do": "wait", "ms": 20}, submit("a", "1*9"), submit("b", "2*9", at=20))
    assert order(result, "admit") == ["a", "b"]


def test_a_long_wait_takes_few_steps():
    result = run({"do": "wait", "ms": 10**9}, submit("a"))
    assert result.virtual_ms > 10**9
    assert result.steps < 100


def test_wait_counts_turns():
    assert run({"do": "wait", "rounds": 40}).steps - run({"do": "wait", "rounds": 10}).steps == 30


def test_run_until_events_count_on_from_each_other():
    def tokens_before_the_abort(*times):
        waits = [{"do": "decode", "id": "a", "times": count} for count in times]
        return len(run(submit("a", generate=50), *waits, {"do": "abort", "id": "a"}).outputs["a"])

    assert tokens_before_the_abort(2, 3) == tokens_before_the_abort(5)
    assert tokens_before_the_abort(5) == tokens_before_the_abort(2) + 3


def test_an_event_that_cannot_happen_is_skipped_and_counted():
    late = [{"do": "abort", "id": "a"}, {"do": "decode", "id": "a", "times": 9}]
    assert run(submit("a"), {"do": "finish", "id": "a"}).skipped == ()
    result = run(submit("a"), {"do": "finish", "id": "a"}, *late)
    assert [reason.rpartition(": ")[2] for reason in result.skipped] == [
        "its request has ended"
    ] * 2


def test_waiting_on_a_paused_engine_is_no_stall():
    result = run({"do": "pause"}, submit("a"), {"do": "finish", "id": "a"})
    assert result.verdict == "pass"
    assert "did not move" in result.skipped[0]


def test_a_timed_resume_is_waited_for():
    result = run(
        {"do": "pause"}, submit("a"), {"do": "finish", "id": "a"}, {"do": "resume", "at": 1e7}
    )
    assert (result.verdict, result.skipped) == ("pass", ())


@pytest.mark.parametrize(
    ("engine", "kind", "words"),
    [
        ("NeverServes", "stall", "nothing else to do"),
        ("Recomputes", "stall", "again and again"),
        ("Spins", "stall", "never ends"),
        ("Hoards", "leak", "still held by request a"),
    ],
)
def test_every_run_ends(engine, kind, words):
    assert run(submit("a"), backend="toy_backend:Toy").verdict == "pass"
    (finding,) = run(submit("a"), backend=f"toy_backend:{engine}").findings
    assert finding.kind == kind
    assert words in finding.message


@pytest.mark.parametrize(
    ("engine", "error"), [("BrokenCensus", "KeyError"), ("Exits", "SystemExit")]
)
def test_an_error_in_a_backend_is_neither_a_finding_nor_a_pass(engine, error):
    with pytest.raises(slotsim.SlotsimError, match=f"not a finding: {error}"):
        run(submit("a"), backend=f"toy_backend:{engine}")


def test_a_backend_that_gives_no_census_does_not_pass():
    with pytest.raises(slotsim.SlotsimError, match="gave None, not a Census"):
        run(submit("a"), backend="toy_backend:NoCensus")


def test_blame_names_the_donation_and_tells_the_slots_life():
    finding = slotsim.run("donate-and-free").findings[0]
    assert (finding.kind, finding.station, finding.injected) == ("double-owner", "donate", False)
    assert finding.site.startswith("backend/builtin/faults.py:")
    assert finding.life[0].before == "free"
    assert finding.life[-1].after.startswith("free + tree")
    assert finding.life[-1].site == finding.site


def test_a_finding_says_whether_an_injection_came_first():
    assert slotsim.run("flush-keeps-group").findings[0].injected


def test_the_digest_tells_runs_apart():
    digests = {run(submit("a", f"7*{length}")).digest for length in (100, 100, 101)}
    assert len(digests) == 2

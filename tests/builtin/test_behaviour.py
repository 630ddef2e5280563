"""What clients see of the engine: refusals at start, rejections, priorities and sessions."""

import pytest

import slotsim
from slotsim.errors import SlotsimError
from slotsim.tokens import continuation

OPEN = {"do": "open", "session": "chat"}
CLOSE = {"do": "close", "session": "chat"}


def submit(id, prompt="7*20", generate=4, **fields):
    return {"do": "submit", "id": id, "prompt": prompt, "generate": generate, **fields}


def until(station, id, **fields):
    return {"do": station, "id": id, **fields}


def run(*events, **settings):
    result = slotsim.run({"events": list(events)}, settings=settings, trace=True)
    assert result.findings == ()
    return result


def run_sessions(*events, **settings):
    return run(OPEN, *events, enable_streaming_session=True, **settings)


def served(result, station, detail=""):
    lines = [line for line in result.trace if (line.station, line.detail) == (station, detail)]
    return [id for line in lines for id in line.requests]


@pytest.mark.parametrize(
    ("settings", "least"),
    [
        ({"mamba_radix_cache_strategy": "no_buffer"}, 3),
        ({"mamba_radix_cache_strategy": "no_buffer", "skip_decode_lock": True}, 3),
        ({"mamba_radix_cache_strategy": "extra_buffer"}, 5),
        ({"mamba_radix_cache_strategy": "extra_buffer", "disable_overlap_schedule": True}, 4),
        ({"mamba_radix_cache_strategy": "extra_buffer_lazy"}, 4),
        ({"mamba_radix_cache_strategy": "extra_buffer_lazy", "skip_decode_lock": True}, 3),
    ],
)
def test_the_smallest_mamba_pool_serves_and_one_less_is_refused(settings, least):
    events = [submit("a", "7*255"), submit("b", "7*255 8*256")]
    result = run(*events, max_mamba_cache_size=least, **settings)
    assert [len(tokens) for tokens in result.outputs.values()] == [4, 4]
    with pytest.raises(SlotsimError, match=f"max_mamba_cache_size to {least} or more"):
        run(*events, max_mamba_cache_size=least - 1, **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_total_tokens": 6}, "no request fits"),
        ({"max_total_tokens": 60, "page_size": 64}, "max_total_tokens to 64"),
        ({"page_size": 4, "chunked_prefill_size": 6}, "chunked_prefill_size .6. must be"),
        ({"page_size": 4, "mamba_track_interval": 6}, "mamba_track_interval .6. must be"),
        ({"mamba_track_interval": 2, "speculative_num_draft_tokens": 3}, "at least speculative"),
        ({"mamba_radix_cache_strategy": "no_buffer", "page_size": 2}, "needs page_size = 1"),
        (
            {"mamba_radix_cache_strategy": "no_buffer", "disable_overlap_schedule": False},
            "needs disable_overlap_schedule = true",
        ),
        (
            {"mamba_radix_cache_strategy": "extra_buffer_lazy", "disable_overlap_schedule": True},
            "needs disable_overlap_schedule = false",
        ),
        ({"schedule_policy": "lpm"}, "--backend sglang"),
        ({"tree_core": "rust"}, "--backend sglang"),
        ({"idle_check": True}, "--backend sglang"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(SlotsimError, match=message):
        run(submit("a"), **settings)


def test_events_that_cannot_apply_are_refused():
    with pytest.raises(SlotsimError, match="enable_streaming_session"):
        run(OPEN)
    with pytest.raises(SlotsimError, match="no swa pool"):
        run({"do": "evict", "pool": "swa", "count": 1})


def test_an_unknown_fault_gets_a_suggestion():
    with pytest.raises(SlotsimError, match="Did you mean 'refusal-leak'"):
        slotsim.run("refusal-leak", fault="refusal-leek")


@pytest.mark.parametrize("model", ["mamba", "swa", "full"])
def test_a_prompt_that_cannot_fit_is_rejected_and_an_answer_is_cut_to_fit(model):
    events = [submit("huge", "7*58"), submit("wordy", "7*57", generate=100)]
    result = run(*events, model=model, max_total_tokens=64)
    assert list(result.rejected) == ["huge"]
    assert result.outputs["wordy"] == continuation([7] * 57, 6)


def test_a_retracted_request_goes_on_where_it_stopped():
    result = run(submit("a", "7*10", 30), submit("b", "8*10", 30), max_total_tokens=50)
    assert set(served(result, "retract", "memory")) == {"b"}
    assert result.outputs["b"] == continuation([8] * 10, 30)


def test_speculation_takes_fewer_decodes_and_sends_no_overshoot():
    result = run(submit("a", generate=8), speculative_num_draft_tokens=4, accept=[3, 0])
    assert result.outputs["a"] == continuation([7] * 20, 8)
    assert len(served(result, "decode")) == 3
    assert "speculative-overshoot" in result.reached


def test_an_answer_ends_with_its_stop_token():
    answer = continuation([7] * 20, 40)
    result = run(submit("a", generate=40, stop=[answer[5]]))
    assert result.outputs["a"] == answer[: answer.index(answer[5]) + 1]


@pytest.mark.parametrize(("priority", "retracted"), [(10, []), (11, ["low"])])
def test_a_much_higher_priority_preempts(priority, retracted):
    events = [submit("low", generate=20, priority=0), until("decode", "low")]
    events.append(submit("high", priority=priority))
    result = run(*events, enable_priority_scheduling=True, max_running_requests=1)
    assert served(result, "retract", "priority") == retracted


@pytest.mark.parametrize(("priorities", "rejected"), [(False, "b"), (True, "a")])
def test_a_full_queue_rejects_the_request_that_matters_least(priorities, rejected):
    events = [submit("a", priority=1), submit("b", priority=2)]
    result = run(*events, max_queued_requests=1, enable_priority_scheduling=priorities)
    assert list(result.rejected) == [rejected]


@pytest.mark.parametrize(("mode", "retracted"), [("retract", ["a"]), ("in_place", [])])
def test_a_pause_keeps_or_retracts_what_is_running(mode, retracted):
    pause = [{"do": "pause", "mode": mode}, {"do": "wait", "rounds": 5}]
    result = run(submit("a", generate=9), until("decode", "a"), *pause)
    assert served(result, "retract", "pause") == retracted
    assert len(result.outputs["a"]) == 9


def test_a_flush_is_declined_with_work_in_hand_and_then_empties_the_cache():
    flush = {"do": "flush"}
    result = run(submit("a", "7*70"), flush, until("finish", "a"), flush, submit("b", "7*80"))
    assert len(result.skipped) == 1
    assert "prefix-hit" not in result.reached
    assert (
        "prefix-hit" in run(submit("a", "7*70"), until("finish", "a"), submit("b", "7*80")).reached
    )


def test_a_paused_engine_flushes_and_its_queue_goes_on_afterwards():
    result = run(submit("a", "7*70"), until("decode", "a"), {"do": "pause"}, {"do": "flush"})
    assert "flush" in result.reached
    assert result.outputs["a"] == continuation([7] * 70, 4)


def test_a_turn_continues_its_session_from_the_slots_that_it_kept():
    first, second = submit("one", session="chat"), submit("two", "8*3", session="chat")
    result = run_sessions(first, until("finish", "one"), second)
    assert result.outputs["two"] == continuation([7] * 20 + [*result.outputs["one"], 8, 8, 8], 4)
    assert "session-turn" in result.reached


def test_a_close_waits_for_the_turn_and_further_turns_are_rejected():
    turns = [submit(id, session="chat") for id in ("one", "too-soon", "too-late")]
    result = run_sessions(turns[0], turns[1], until("decode", "one"), CLOSE, turns[2])
    assert list(result.rejected) == ["too-soon", "too-late"]
    assert [line.station for line in result.trace[-3:]] == ["donate", "close", "idle"]


def test_a_resting_session_gives_up_the_only_row():
    events = [submit("one", session="chat"), until("finish", "one"), submit("other")]
    events += [submit("two", session="chat"), until("finish", "two")]
    result = run_sessions(*events, max_running_requests=1)
    assert result.skipped == ()
    assert served(result, "admit") == ["one", "other", "two"]


def test_a_refusal_between_chunks_keeps_the_slots_of_the_earlier_admission():
    events = [submit("a", "7*200"), until("prefill", "a"), until("refuse", "a", exit="schedule")]
    result = run(*events, chunked_prefill_size=64)
    assert "refusal-between-chunks" in result.reached
    assert served(result, "admit") == ["a"]

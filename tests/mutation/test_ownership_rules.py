"""Rules of docs/ownership.md that no invariant can see broken, as mutants of the engine showed.

An engine that caches nothing, evicts everything or refuses too much still loses no slot.
"""

import pytest

import slotsim

SMALL = {"max_mamba_cache_size": 20, "mamba_track_interval": 8, "chunked_prefill_size": 8}
NO_BUFFER = {"mamba_radix_cache_strategy": "no_buffer"}
EXTRA = {"mamba_radix_cache_strategy": "extra_buffer"}
LAZY = {"mamba_radix_cache_strategy": "extra_buffer_lazy"}
SERIAL = {"disable_overlap_schedule": True}
INT8 = {"enable_int8_mamba_checkpoint": True}
FULL = {"model": "full"}
WINDOW = {"model": "swa", "sliding_window": 4}
SESSIONS = {"enable_streaming_session": True}
OPEN = {"do": "open", "session": "chat"}


def submit(id, prompt, generate=1, **fields):
    return {"do": "submit", "id": id, "prompt": prompt, "generate": generate, **fields}


def served(id, prompt, generate=1, **fields):
    return [submit(id, prompt, generate, **fields), {"do": "finish", "id": id}]


def evict(pool, count):
    return {"do": "evict", "pool": pool, "count": count}


def run(*events, **settings):
    result = slotsim.run({"events": list(events)}, settings=settings, trace=True)
    assert (result.findings, result.skipped) == ((), ())
    return result


def held(result, pool, station, id=None, detail=None):
    """After each such step, how many ids the tree has, and how many are live."""
    return [
        line.pools[pool][1:]
        for line in result.trace
        if line.station == station
        and id in (None, *line.requests)
        and detail in (None, line.detail)
    ]


def uncached(result, id):
    """The tokens that a request, running alone, found no page for."""
    return held(result, "kv", "admit", id)[-1][1]


def details(result, station):
    return [line.detail for line in result.trace if line.station == station]


@pytest.mark.parametrize(
    ("settings", "pool", "donations"),
    [
        (NO_BUFFER, "mamba", [(1, 1), (2, 1), (3, 1), (4, 0)]),
        (EXTRA, "mamba", [(1, 3), (2, 3), (3, 0)]),
        (EXTRA | SERIAL, "mamba", [(1, 2), (2, 2), (3, 0)]),
        (LAZY, "mamba", [(1, 3), (2, 2), (3, 0)]),
        (EXTRA | INT8, "checkpoint", [(1, 0), (2, 0), (3, 0)]),
    ],
)
def test_each_boundary_gives_the_tree_a_state(settings, pool, donations):
    result = run(*served("a", "7*23", 3), **SMALL, **settings)
    assert held(result, pool, "donate") == donations
    assert details(result, "donate") == ["running"] * (len(donations) - 1) + ["finished"]


@pytest.mark.parametrize("settings", [EXTRA, LAZY])
def test_the_deepest_checkpoint_of_a_long_answer_is_donated(settings):
    result = run(*served("a", "7*4", 24), **SMALL, **settings)
    assert held(result, "kv", "donate")[-1] == (24, 0)


def test_a_lazy_buffer_has_its_second_slot_only_around_a_boundary():
    result = run(*served("a", "7*8", 12), **SMALL, **LAZY, max_running_requests=1)
    assert {live for _, live in held(result, "mamba", "decode")} == {2}
    result = run(*served("a", "7*4", 20), **SMALL, **LAZY)
    live = [live for _, live in held(result, "mamba", "decode")]
    assert (max(live), live[-1]) == (3, 2)


@pytest.mark.parametrize(("slots", "in_prefill"), [(3, 2), (4, 3)])
def test_with_a_share_of_three_only_a_decode_takes_the_spare_slot(slots, in_prefill):
    tight = SMALL | LAZY | {"max_mamba_cache_size": slots, "skip_decode_lock": True}
    result = run(*served("a", "7*23"), **tight)
    assert max(live for _, live in held(result, "mamba", "prefill")) == in_prefill
    result = run(*served("a", "7*4", 20), **tight)
    assert max(live for _, live in held(result, "mamba", "decode")) == 3


@pytest.mark.parametrize(
    ("settings", "prompt", "tokens"),
    [
        (FULL, "7*16", 1),
        (FULL, "7*5 8*3", 3),
        (WINDOW, "7*16 8*3", 3),
        (SMALL, "7*16 8*3", 3),
        (SMALL, "7*13 8*3", 8),
    ],
)
def test_a_request_resumes_from_the_deepest_prefix_that_it_can(settings, prompt, tokens):
    assert uncached(run(*served("a", "7*16"), submit("b", prompt), **settings), "b") == tokens


def test_a_pass_draws_a_group_which_only_the_schedule_exit_leaves_open():
    def live_after(exit):
        refuse = {"do": "refuse", "id": "a", "exit": exit}
        waiting = [submit("a", "7*10"), submit("b", "8*3"), submit("c", "9*3")]
        result = run(*served("warm", "7*8"), *waiting, refuse, evict("kv", 1), **SMALL)
        # The slot for the copy is drawn before the verdict, from a group of one for each request.
        assert held(result, "mamba", "admit", "a", "copy-on-write")[0] == (1, 3)
        assert held(result, "mamba", "refuse") == [(1, 2)]
        assert {"refusal", "refusal-after-hit"} <= result.reached.keys()
        return held(result, "mamba", "evict")[0][1]

    assert (live_after("schedule"), live_after("budget")) == (2, 0)


def test_the_gate_counts_uncached_tokens_and_lets_the_pass_go_on():
    waiting = [submit("over", "7*8 9*9"), submit("at", "7*8 8*8")]
    result = run(*served("warm", "7*8"), *waiting, **FULL, max_uncached_tokens=8)
    assert list(result.rejected) == ["over"]
    refusal, admission = (line for line in result.trace[1:] if line.station in ("refuse", "admit"))
    assert refusal.time_ms == admission.time_ms


def test_the_gate_spares_a_request_that_has_begun_to_answer():
    begun = [submit("a", "7*8", 9), {"do": "decode", "id": "a", "times": 3}, {"do": "retract"}]
    assert run(*begun, evict("kv", 99), **FULL, max_uncached_tokens=8).rejected == {}


@pytest.mark.parametrize(("pool_tokens", "refused"), [(22, False), (21, True)])
def test_admission_leaves_room_for_one_decode_of_each_request(pool_tokens, refused):
    result = run(submit("a", "7*10"), submit("b", "8*10"), **FULL, max_total_tokens=pool_tokens)
    assert ("exit=budget" in details(result, "refuse")) == refused


@pytest.mark.parametrize("settings", [EXTRA, NO_BUFFER, LAZY])
def test_a_session_keeps_its_slots_for_its_next_turn(settings):
    turns = [*served("a", "7*7", 2, session="chat"), *served("b", "8*3", 2, session="chat")]
    result = run(OPEN, *turns, **SMALL, **SESSIONS, **settings)
    assert held(result, "req", "donate", "a", "finished") == [(0, 1)]
    assert sum(held(result, "kv", "admit", "b")[-1]) == 7 + 2 + 3
    assert result.reached["session-turn"] == 1


def test_a_session_whose_forwards_overshot_keeps_nothing():
    drafts = {"speculative_num_draft_tokens": 3, "accept": [2]}
    result = run(OPEN, *served("a", "7*7", 2, session="chat"), **SMALL, **SESSIONS, **drafts)
    assert held(result, "mamba", "donate", "a", "finished") == [(0, 0)]


@pytest.mark.parametrize("limit", [{"max_running_requests": 1}, {"max_total_tokens": 30}])
def test_a_resting_session_makes_way(limit):
    events = [OPEN, *served("a", "7*20", 1, session="chat"), *served("b", "8*20")]
    result = run(*events, **FULL, **SESSIONS, **limit)
    assert held(result, "req", "evict", detail="session") == [(0, 0)]


@pytest.mark.parametrize("event", ["drop", "flush"])
def test_a_drop_or_a_flush_also_frees_what_sessions_hold_and_lock(event):
    cached = [*served("a", "7*8"), *served("b", "9*8"), *served("c", "7*10", 2, session="chat")]
    result = run(OPEN, *cached, {"do": event}, **FULL, **SESSIONS)
    assert held(result, "kv", event) == [(0, 0)]


@pytest.mark.parametrize(
    ("settings", "pool", "count", "left"),
    [
        (FULL, "kv", 8, 16),
        (FULL, "kv", 9, 8),
        (SMALL, "mamba", 1, 2),
        (WINDOW, "swa", 4, 8),
        (WINDOW, "swa", 5, 4),
    ],
)
def test_eviction_takes_the_oldest_and_no_more_than_it_must(settings, pool, count, left):
    cached = [*served("a", "7*8"), *served("b", "8*8"), *served("c", "9*8")]
    touch = [submit("again", "7*9"), {"do": "refuse", "id": "again", "exit": "gate"}]
    probes = [*served("a2", "7*9"), *served("b2", "8*9")]
    result = run(*cached, *touch, evict(pool, count), *probes, **settings)
    assert held(result, pool, "evict") == [(left, 0)]
    assert (uncached(result, "a2"), uncached(result, "b2")) == (1, 9)


def test_an_evicted_state_takes_its_leaf_but_not_an_inner_nodes_pages():
    result = run(*served("a", "7*16"), *served("b", "8*8"), evict("mamba", 9), **SMALL)
    assert held(result, "mamba", "evict") == [(0, 0)]
    assert held(result, "kv", "evict") == [(8, 0)]


@pytest.mark.parametrize(("pool", "left"), [("swa", 4), ("kv", 12)])
def test_eviction_spares_what_is_locked(pool, left):
    running = [submit("b", "7*10 8*2", 6), {"do": "decode", "id": "b"}]
    result = run(
        *served("a", "7*10"), *served("c", "7*10 9*2"), *running, evict(pool, 99), **WINDOW
    )
    assert held(result, pool, "evict") == [(left, 1)]


@pytest.mark.parametrize(("tokens", "evictions"), [(8, []), (9, [(16, 0)])])
def test_room_is_made_only_when_it_is_lacking(tokens, evictions):
    cached = [*served("a", "7*8"), *served("b", "8*8"), *served("c", "9*8")]
    result = run(*cached, submit("d", f"5*{tokens}"), **FULL, max_total_tokens=32)
    assert held(result, "kv", "evict") == evictions


def test_a_window_slides_as_the_answer_grows():
    result = run(*served("a", "7*3", 20), **WINDOW)
    assert max(live for _, live in held(result, "swa", "decode")) <= 4 + 2

"""Locks and references that have an owner, and that SGLang's design has given back by then."""

import pytest
from disaggregation.cases import pair
from sglang_backend.edited import run_edited
from sglang_backend.planted import NEWEST, in_worker
from sglang_backend.traffic import finish, scenario, submit

from slotsim.backend.edits import Edit
from slotsim.sim.dispatch import run_on

pytestmark = [pytest.mark.sglang, pytest.mark.slow]


def run(file, old, new, case):
    edit = Edit(file=f"sglang/srt/{file}.py", old=old, new=new)
    return in_worker(run_edited, [edit], case).findings


WINDOW = {"model": "swa", "sliding_window": 4, "window_free_interval": 1}
WARM = submit("warm", "42*20", 1), finish("warm")


def long_answer(**sim):
    return scenario(*WARM, submit("b", "42*20 43", 14), sim=WINDOW | sim)


NO_UNLOCK = "managers/schedule_batch", "self.tree_cache.release_swa_prefix_lock(req)", "pass"


@pytest.mark.parametrize("core", ["python", "rust"])
def test_a_window_that_stays_locked_is_a_hoard_only_with_the_early_unlock(core):
    case = long_answer(early_window_unlock=True, tree_core=core)
    assert run_on(NEWEST, case).findings == ()
    (found,) = run(*NO_UNLOCK, case)
    assert (found.kind, found.pool) == ("hoard", "swa")
    assert found.message.startswith("request b goes on locking swa slots")
    assert run(*NO_UNLOCK, long_answer(early_window_unlock=False, tree_core=core)) == ()


def test_a_sessions_lock_is_due_in_its_turn():
    case = scenario(
        *(*WARM, {"do": "open", "session": "s"}),
        *(submit("a", "42*20 43", 1, session="s"), finish("a"), submit("b", "44", 14, session="s")),
        sim=WINDOW | {"early_window_unlock": True},
        enable_streaming_session=True,
    )
    assert run_on(NEWEST, case).findings == ()
    (found,) = run(*NO_UNLOCK, case)
    assert found.message.startswith("session s goes on locking swa slots")


def test_an_unlock_that_is_a_little_late_is_no_finding():
    due = "req.decode_batch_idx >= retain_window"
    case = long_answer(early_window_unlock=True)
    assert run("managers/schedule_batch", due, f"{due} + 1", case) == ()


def test_an_unlock_that_comes_too_soon_is_found_with_no_eviction():
    case = long_answer(early_window_unlock=True, sliding_window=8)
    assert run_on(NEWEST, case).findings == ()
    (found,) = run("managers/schedule_batch", "req.decode_batch_idx >= retain_window", "True", case)
    assert (found.kind, found.pool) == ("lock", "swa")
    assert found.message.startswith("request b has unlocked swa slots")


def test_a_decode_server_unlocks_the_window_of_a_hit():
    case = pair(
        *(submit("a", "42*64", 1), finish("a"), submit("b", "42*64 43*32", 1)),
        sim={"model": "swa", "sliding_window": 8},
        decode={"disaggregation_decode_enable_radix_cache": True},
        page_size=4,
    )
    assert run_on(NEWEST, case).findings == ()
    unlock = "self.tree_cache.release_swa(decode_req.req.lock)"
    (found,) = run("disaggregation/decode", unlock, "pass", case)
    assert (found.kind, found.pool, found.server) == ("hoard", "swa", "decode")


def plain_session(*ending, **fields):
    opening = {"do": "open", "session": "s", "streaming": False, **fields}
    turn = submit("a", "42*20", 2, session="s"), finish("a")
    return scenario(opening, *turn, *ending, sim={"model": "swa"}, enable_session_radix_cache=True)


CLOSED = plain_session({"do": "close", "session": "s"})
TIMED_OUT = plain_session({"do": "wait", "ms": 2500}, timeout_ms=1000)
NO_RELEASE = "session/session_controller", "self.tree_cache.release_radix_session(session_id)", ""


def test_a_session_that_has_timed_out_keeps_no_reference():
    assert run_on(NEWEST, TIMED_OUT).findings == ()
    (found,) = run(*NO_RELEASE, TIMED_OUT)
    assert found.kind == "lock"
    assert "a reference of session s, which is closed" in found.message
    assert run(*NO_RELEASE, plain_session()) == ()


def test_a_count_does_not_outlive_its_sessions():
    assert run_on(NEWEST, CLOSED).findings == ()
    old, new = "UnifiedTreeNode) -> None: node = leaf", "Any) -> None:\n        node = None"
    (found,) = run("mem_cache/unified_cache/components/full", old, new, CLOSED)
    assert (found.kind, found.pool) == ("lock", "kv")
    assert "a count of 1 for sessions" in found.message

"""Each check on a hand-made census: red when its rule is broken, beside a clean control."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slotsim import SlotsimError
from slotsim.invariants.checker import Checker
from slotsim.invariants.drained import check_drained
from slotsim.invariants.holds import Census, Contents, Counter, Entry, Hold, Lock, Pool, Prefix
from slotsim.invariants.step import Output
from slotsim.invariants.violation import ranges
from slotsim.scenarios.events import Submit
from slotsim.tokens import continuation, running_hashes


def check(pool, prefixes=(), checker=None):
    return (checker or Checker()).check_census(Census([pool], prefixes))


def kinds(pool):
    return [(violation.kind, violation.ids) for violation in check(pool)]


def pool(free, tree=(), live=(), *more, size=4, **rest):
    entries = [Entry("n", tree), *(each for each in more if isinstance(each, Entry))]
    holds = [Hold("request", "a", live), *(each for each in more if isinstance(each, Hold))]
    return Pool("mamba", size, free, entries, holds, **rest)


@pytest.mark.parametrize("padding", [0, 5000], ids=["sorted", "marked"])
@pytest.mark.parametrize(
    ("free", "tree", "live", "expected"),
    [
        ([1, 2], [3], [4], []),
        ([2], [3], [4], [("leak", (1,))]),
        ([1, 2, 3], [3], [4], [("double-owner", (3,))]),
        ([1, 2], [3, 4], [4], [("double-owner", (4,))]),
        ([1, 2], [3], [4, 4], [("double-owner", (4,))]),
        ([1, 2, 2], [3], [4], [("double-free", (2,))]),
        ([1, 2, -1], [3], [4], [("foreign-id", (-1,))]),
        ([1, 2], [3], [4, 0], [("foreign-id", (0,))]),
        # In the rest, every count balances.
        ([2, 2], [3], [4], [("double-free", (2,)), ("leak", (1,))]),
        ([0, 2], [3], [4], [("foreign-id", (0,)), ("leak", (1,))]),
        ([-1, 2], [3], [4], [("foreign-id", (-1,)), ("leak", (1,))]),
    ],
)
def test_partition(free, tree, live, expected, padding):
    assert kinds(pool([*free, *range(5, 5 + padding)], tree, live, size=4 + padding)) == expected


@pytest.mark.parametrize("size", [4, 5000])
def test_partition_at_the_pools_ends(size):
    assert kinds(pool([*range(1, size), size + 1], size=size)) == [
        ("foreign-id", (size + 1,)),
        ("leak", (size,)),
    ]
    assert kinds(pool([*range(1, size), -1], size=size))[0] == ("foreign-id", (-1,))
    assert kinds(pool(range(size), size=size, first_id=0)) == []
    assert kinds(pool(range(1, size), size=size, first_id=0)) == [("leak", (0,))]


@given(st.lists(st.integers(-1, 6), max_size=7), st.lists(st.integers(-1, 6), max_size=4))
def test_partition_agrees_with_sorting(free, live):
    assert (kinds(pool(free, (), live)) == []) == (sorted(free + live) == [1, 2, 3, 4])


def test_partition_shows_its_sum_and_the_owners():
    (leak,) = check(pool([1], [2, 3], [4], Hold("request", "b", [2], "shared"), size=5))
    assert leak.message == "mamba slot 5 has no owner"
    assert leak.note == "5 expected = 1 free + 2 tree + 1 live + 1 lost"
    (shared,) = check(pool([1, 2], [2, 3], [4]))
    assert shared.message == "mamba slot 2 is owned by the free list and tree n"
    assert shared.note == "4 expected = 2 free + 2 tree + 1 live - 1 surplus"
    (foreign,) = check(pool([1, 2, 3], (), [4, 9, 9]))
    assert "outside the pool (1 to 4), yet held by request a (2 times)" in foreign.message


def test_long_lists_of_ids_are_cut_short():
    assert ranges([-1, 0, 1, 2, 3, 7]) == "-1, 0-3, 7"
    assert ranges(range(1, 100, 2)) == "1, 3, 5, 7, 9, 11, ... (50 in all)"


@pytest.mark.parametrize(("count", "holders"), [(2, ("request a",)), (0, ("request a",)), (1, ())])
def test_lock_counts(count, holders):
    assert kinds(pool([1, 2], [3], [4], locks=[Lock("n", 1, ("request a",))])) == []
    other = Entry("m", [2])
    assert kinds(pool([1], [3], [4], other, locks=[Lock("n", count, holders)])) == [("lock", (3,))]


@pytest.mark.parametrize("slot_id", [2, 3, 0, -1, -7, 5, 99])
def test_a_request_borrows_only_what_the_tree_holds(slot_id):
    def borrowing(*ids):
        sound = Hold("request", "b", [1], "shared")
        return pool([2], [1, 4], [3], sound, Hold("session", "s", ids, "shared"))

    assert kinds(borrowing(1, 4)) == []
    assert kinds(borrowing(1, slot_id)) == [("lock", (slot_id,))]


@pytest.mark.parametrize(
    ("counts", "right"), [("free", 1), ("tree", 5), ("locked", 2), ("unlocked", 3), ("session", 4)]
)
def test_counters(counts, right):
    def counting(value):
        more = [
            Entry("m", [5, 6], locked=True),
            Hold("session", "s", [7, 8, 9, 10]),
            Hold("session", "s", [5], "shared"),
        ]
        counter = Counter("total", value, counts, unit=16)
        return pool([1], [2, 3, 4], [11], *more, size=11, counters=[counter])

    assert kinds(counting(right * 16)) == []
    assert kinds(counting(right * 16 + 1)) == kinds(counting(right * 16 - 1)) == [("counter", ())]


TOKENS = (7, 8, 9, 9, 9)
PREFIXES = [Prefix("top", -1, TOKENS[:2]), Prefix("n", 0, TOKENS[2:])]
HASHES = running_hashes(TOKENS)


def cached(spans, ids, hashes):
    return pool(range(1, 6), size=5, contents=Contents(spans, ids, np.array(hashes)))


def test_a_state_must_be_that_of_its_nodes_depth():
    checker = Checker()
    checker.expect(Submit("a", "7 8 9*3", 1))
    assert check(cached([(0, 1), (1, 1)], [1, 2], HASHES[[1, 4]]), PREFIXES, checker) == []
    (stale,) = check(cached([(0, 1), (1, 1)], [1, 2], HASHES[[1, 3]]), PREFIXES, checker)
    assert (stale.kind, stale.ids) == ("content", (2,))
    assert "of depth 5, but holds that of depth 4 of request a" in stale.message
    for stored, words in ((0, "an empty one"), (12345, "no request's tokens")):
        assert words in check(cached([(1, 1)], [2], [stored]), PREFIXES, checker)[0].message


@pytest.mark.parametrize("position", range(5))
def test_every_cached_token_is_checked(position):
    spans, ids, wrong = [(0, 2), (1, 3)], [1, 2, 3, 4, 5], HASHES.copy()
    wrong[position] += 1
    assert check(cached(spans, ids, HASHES), PREFIXES) == []
    (violation,) = check(cached(spans, ids, wrong), PREFIXES)
    assert violation.ids == (position + 1,)
    assert f"depth {position + 1}," in violation.message


def test_what_is_right_follows_the_tree_as_it_changes():
    checker, prefixes = Checker(), list(PREFIXES)
    assert check(cached([(1, 1)], [2], HASHES[[4]]), prefixes, checker) == []
    assert check(cached([(0, 1)], [2], HASHES[[1]]), prefixes, checker) == []
    prefixes[0] = Prefix("top", -1, (8, 7))
    assert check(cached([(0, 1)], [2], HASHES[[1]]), prefixes, checker) != []
    assert check(cached([(1, 1)], [2], HASHES[[4]]), prefixes, checker) != []


def test_a_node_with_more_slots_than_tokens():
    (violation,) = check(cached([(0, 3)], [1, 2, 3], HASHES[:3]), PREFIXES)
    assert "slots for 3 of 2 tokens" in violation.message


def test_a_malformed_census_is_our_error_and_not_a_finding():
    with pytest.raises(SlotsimError, match="one hash for each"):
        check(cached([(0, 2)], [1], HASHES[:1]), PREFIXES)
    with pytest.raises(SlotsimError, match="no pool"):
        Checker().check_census(Census([]))
    with pytest.raises(SlotsimError, match="never sent"):
        Checker().check_output(Output("ghost"))


def answers(*outputs, **fields):
    checker = Checker()
    checker.expect(Submit("a", "7 8 9*3", 3, **fields))
    return [violation.message for output in outputs for violation in checker.check_output(output)]


def test_outputs():
    right = continuation(TOKENS, 4)
    assert answers(Output("a", right[:1]), Output("a", right[1:3], "length")) == []
    assert "as output token 2" in answers(Output("a", (right[0], right[1] + 1)))[0]
    assert "more than the 3" in answers(Output("a", right))[0]
    assert answers(Output("a", right[:1], "stop"), stop=right[:1]) == []
    assert "after its stop" in answers(Output("a", right[:2]), stop=right[:1])[0]


def test_a_turn_is_answered_from_its_sessions_history():
    context = (1, 2, *TOKENS)
    right = continuation(context, 3)
    assert answers(Output("a", right[:1], None, context), Output("a", right[1:])) == []
    assert answers(Output("a", right)) != []
    assert "does not end with its own turn" in answers(Output("a", right, None, context[:-1]))[0]


@pytest.mark.parametrize("party", ["request", "session", "group", "deferred"])
def test_nothing_is_held_after_the_drain(party):
    assert check_drained(pool([1, 2], [3], (), Hold("extra", "reserve", [4]))) == []
    assert check_drained(pool([1, 2], [3, 4], (), Hold(party, "x", [4], "shared"))) == []
    (held,) = check_drained(pool([1, 2], [3], (), Hold(party, "x", [4])))
    assert (held.kind, held.ids) == ("leak", (4,))


def test_nothing_is_locked_after_the_drain():
    assert check_drained(pool([1, 2, 3], [4], locks=[Lock("n", 0, ())])) == []
    (locked,) = check_drained(pool([1, 2, 3], [4], locks=[Lock("n", 1, ("session s",))]))
    assert (locked.kind, locked.note) == ("lock", "held by session s")

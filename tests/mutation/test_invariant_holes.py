"""Wrong censuses that a mutant of the invariants let through, mostly by way of a fast path."""

import numpy as np
import pytest

from slotsim.invariants.checker import Checker
from slotsim.invariants.holds import Census, Contents, Entry, Hold, Lock, Pool, Prefix
from slotsim.invariants.step import Output
from slotsim.scenarios.events import Submit
from slotsim.tokens import continuation, running_hashes

TOKENS = (7, 8, 9)


def found(*parts, size, free=(), **rest):
    entries = [part for part in parts if isinstance(part, Entry)]
    holds = [part for part in parts if isinstance(part, Hold)]
    violations = Checker().check_census(Census([Pool("kv", size, free, entries, holds, **rest)]))
    return [(violation.kind, violation.ids) for violation in violations]


def borrows(name, *ids):
    return Hold("request", name, ids, "shared")


def stored(prefixes, spans, hashes):
    contents = Contents(spans, [1] * len(hashes), np.array(hashes))
    return Census([Pool("mamba", 1, (), [Entry("n", [1])], contents=contents)], prefixes)


def test_a_borrower_is_no_owner():
    assert found(Entry("n", [1]), borrows("a", 1), size=1) == []
    assert ("leak", (1,)) in found(borrows("a", 1), size=1)


@pytest.mark.parametrize("cached", [(1, 2, 4), (2, 4, 5)])
def test_a_borrowed_slot_is_not_excused_by_its_cached_neighbours(cached):
    free = [each for each in range(1, 6) if each not in cached]
    assert found(Entry("n", cached), borrows("a", 3), size=5, free=free) == [("lock", (3,))]


def test_only_the_first_wrong_borrower_is_reported():
    parts = (borrows("a", 1), borrows("b", 2))
    assert found(*parts, size=2, free=[1, 2]) == [("lock", (1,))]


@pytest.mark.parametrize(("cached", "borrowed"), [(-1, -7), (9, 99)])
def test_one_foreign_id_in_the_tree_does_not_excuse_borrowing_another(cached, borrowed):
    parts = (Entry("n", [1, cached]), borrows("a", borrowed))
    assert found(*parts, size=1) == [("foreign-id", (cached,)), ("lock", (borrowed,))]


def test_a_lock_names_its_nodes_slots_and_not_a_namesakes():
    parts = (Entry("n", [1]), Hold("request", "n", [2]))
    assert found(*parts, size=2, locks=[Lock("n", 1, ())]) == [("lock", (1,))]


def test_a_state_that_was_right_for_one_node_is_wrong_for_the_next():
    checker, hashes = Checker(), running_hashes(TOKENS)[:1]
    prefixes = [Prefix("top", -1, TOKENS[:1]), Prefix("n", 0, TOKENS[1:])]
    assert checker.check_census(stored(prefixes, [(0, 1)], hashes)) == []
    assert checker.check_census(stored(prefixes, [(1, 1)], hashes)) != []


def test_a_node_without_tokens_passes_its_parents_hash_on():
    prefixes = [Prefix("top", -1, TOKENS[:1]), Prefix("empty", 0, ()), Prefix("n", 1, TOKENS[1:])]
    assert Checker().check_census(stored(prefixes, [(2, 1)], running_hashes(TOKENS)[2:])) == []


def test_a_state_from_past_the_answer_is_named():
    checker = Checker()
    checker.expect(Submit("a", "7 8 9", 1))
    overshot = running_hashes(TOKENS + continuation(TOKENS, 4))[-1:]
    (violation,) = checker.check_census(stored([Prefix("n", -1, TOKENS)], [(0, 1)], overshot))
    assert "that of depth 7 of request a" in violation.message


def test_a_turns_context_is_fixed_by_its_first_token():
    checker, context = Checker(), (1, *TOKENS)
    checker.expect(Submit("a", "7 8 9", 2))
    first, second = continuation(context, 2)
    assert checker.check_output(Output("a", (first,), None, context)) == []
    assert checker.check_output(Output("a", (second,), None, (*context, first))) == []

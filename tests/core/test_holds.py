"""Sharing, pins, tiers and transfers under each rule: red beside a clean control."""

import doctest
from collections import Counter as Tally

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slotsim import SlotsimError
from slotsim.invariants import holds
from slotsim.invariants.checker import Checker
from slotsim.invariants.drained import check_drained
from slotsim.invariants.holds import Census, Contents, Counter, Entry, Hold, Pool, Prefix
from slotsim.invariants.owners import totals
from slotsim.tokens import running_hashes


def check(*pools, prefixes=()):
    return Checker().check_census(Census(pools, prefixes))


def kinds(*pools):
    return [(violation.kind, violation.ids) for violation in check(*pools)]


def blocks(free, *held, cached=(1, 2), size=4, **rest):
    entries = [Entry(f"h{block}", [block]) for block in cached]
    return Pool("blocks", size, free, entries, held, rule="refcounted", **rest)


def tree(free, *held, cached=(1, 2), **rest):
    return Pool("kv", 4, free, [Entry("n", cached)], held, **rest)


def uses(name, *ids, **rest):
    return Hold("request", name, ids, "shared", **rest)


def test_the_example_in_the_module_is_sound():
    (example,) = doctest.DocTestFinder(recurse=False).find(holds)
    assert not doctest.DocTestRunner().run(example, clear_globs=False).failed
    assert Checker().check_census(example.globs["census"]) == []


def test_blocks_are_shared_by_count_and_stay_cached_on_the_free_list():
    pool = blocks([4, 2], uses("a", 1, 3), uses("b", 1), references=[2, 0, 1, 0])
    assert (check(pool), totals(pool)) == ([], (1, 1, 2))
    assert totals(blocks([1, 2, 3, 4])) == (2, 2, 0)
    assert kinds(blocks([1, 2, 3, 4], cached=(1, 1))) == []


@pytest.mark.parametrize("padding", [0, 5000], ids=["sorted", "marked"])
@pytest.mark.parametrize(
    ("free", "expected"),
    [
        ([2, 3, 4], []),
        ([1, 2, 3, 4], [("double-owner", (1,))]),
        ([3, 4], [("leak", (2,))]),
        ([2, 2, 3, 4], [("double-free", (2,))]),
        ([1, 3, 4], [("double-owner", (1,)), ("leak", (2,))]),
        ([0, 3, 4], [("foreign-id", (0,)), ("leak", (2,))]),
    ],
)
def test_a_block_is_free_exactly_when_nobody_holds_it(free, expected, padding):
    free = [*free, *range(5, 5 + padding)]
    assert kinds(blocks(free, uses("a", 1), uses("b", 1), size=4 + padding)) == expected


def test_a_use_after_free_names_its_holders_and_the_sum():
    (used,) = check(blocks([1, 2, 3, 4], uses("a", 1), uses("b", 1)))
    assert used.message == "blocks slot 1 is on the free list while held by request a and request b"
    assert used.note == "4 expected = 2 free + 2 tree + 1 live - 1 surplus"


def test_a_reference_count_must_equal_the_holds():
    def counting(*references):
        return blocks([2, 3, 4], uses("a", 1), uses("b", 1), references=references)

    assert check(counting(2, 0, 0, 0)) == []
    assert kinds(counting(3, 0, 0, 0)) == [("lock", (1,))]
    assert kinds(counting(2, 0, -1, 0)) == [("lock", (3,))]
    (low,) = check(counting(1, 1, 0, 0))
    assert low.message == (
        "blocks slot 1 has a reference count of 1, but its holders imply 2; "
        "blocks slot 2 differs too"
    )
    assert (low.ids, low.note) == ((1, 2), "held by request a and request b")


def test_a_block_serves_one_group():
    assert check(blocks([3, 4], uses("a", 1), uses("a", 2, cache_group=1), uses("b", 1))) == []
    (twice,) = check(blocks([2, 3, 4], uses("a", 1), uses("a", 1, cache_group=1)))
    assert (twice.kind, twice.ids) == ("double-owner", (1,))
    assert twice.message.endswith("held by request a in group 0 and request a in group 1")
    assert kinds(blocks([2, 3, 4], uses("a", 1), uses("b", 1, cache_group=1))) != []


def test_an_exclusive_block_may_be_pinned_or_read_but_not_used_by_another():
    own = Hold("request", "a", [3])
    onlookers = Hold("deferred", "", [3], "pin"), Hold("transfer", "store", [3], "read")
    assert check(blocks([1, 2, 4], own, *onlookers, references=[0, 0, 3, 0])) == []
    (clash,) = check(blocks([1, 2, 4], own, uses("b", 3)))
    assert clash.message == "blocks slot 3 is held by request a exclusively and request b"


_HOLDS = st.builds(
    Hold,
    st.just("request"),
    st.sampled_from("abc"),
    st.lists(st.integers(1, 4), max_size=2),
    st.sampled_from(["shared", "shared", "exclusive", "pin"]),
    st.sampled_from([0, 0, 0, 1]),
)


@given(st.lists(_HOLDS, max_size=4))
def test_clashes_agree_with_comparing_every_pair(held):
    users = [(block, hold) for hold in held for block in hold.ids if hold.mode != "pin"]
    clashing = {
        block
        for index, (block, one) in enumerate(users)
        for same, other in users[:index]
        if block == same
        if one.name == other.name
        or one.cache_group != other.cache_group
        or "exclusive" in (one.mode, other.mode)
    }
    counts = Tally(block for hold in held for block in hold.ids)
    free = [block for block in range(1, 5) if not counts[block]]
    pool = blocks(free, *held, references=[counts[block] for block in range(1, 5)])
    assert kinds(pool) == ([("double-owner", tuple(sorted(clashing)))] if clashing else [])


@pytest.mark.parametrize("build", [blocks, tree])
def test_a_store_may_read_a_free_id_only_if_it_took_no_reference(build):
    def reading(slot_id, protected):
        free = [1, 2, 3, 4] if build is blocks else [3, 4]
        return build(free, Hold("transfer", "store", [slot_id], "read", protected=protected))

    assert kinds(reading(3, False)) == []
    assert kinds(reading(3, True)) == [("double-owner", (3,))]
    assert kinds(reading(9, False)) == kinds(reading(9, True)) == [("foreign-id", (9,))]
    assert check_drained(reading(3, False)) == []


def test_a_cached_block_is_inside_the_pool():
    assert kinds(blocks([1, 2, 3, 4], cached=(4,))) == []
    assert kinds(blocks([1, 2, 3, 4], cached=(0,))) == [("foreign-id", (0,))]


def test_a_pin_needs_no_request():
    pin = Hold("deferred", "", [1], "pin")
    assert kinds(blocks([2, 3, 4], pin, references=[1, 0, 0, 0])) == []
    assert kinds(blocks([1, 2, 3, 4], pin)) == [("double-owner", (1,))]
    assert kinds(tree([3, 4], pin)) == []
    (evicted,) = check(tree([1, 3, 4], pin, cached=[2]))
    assert evicted.message == "deferred free pins kv slot 1, which the tree does not hold"


@pytest.mark.parametrize("mode", ["exclusive", "shared", "pin", "read", "write"])
def test_no_reference_outlives_the_drain(mode):
    assert check_drained(blocks([1, 2, 3, 4])) == []
    assert check_drained(blocks([2, 3, 4], Hold("extra", "reserve", [1], mode))) == []
    (kept,) = check_drained(blocks([2, 3, 4], Hold("transfer", "t", [1], mode)))
    assert (kept.kind, kept.ids) == ("leak", (1,))


def test_the_rule_is_the_pools_own():
    """What is sound under one rule is a finding under the other."""
    assert kinds(blocks([1, 2, 3, 4])) == []
    assert kinds(tree([1, 2, 3, 4])) == [("double-owner", (1, 2))]
    assert kinds(tree([3, 4])) == []
    assert kinds(blocks([3, 4])) == [("leak", (1, 2))]
    assert kinds(blocks([1, 2, 4], uses("a", 3))) == []
    assert kinds(tree([4], uses("a", 3))) == [("leak", (3,)), ("lock", (3,))]


def test_a_host_tier_starts_at_0_and_a_prefetch_owns_what_it_fills():
    def host(free, *held):
        return Pool("host-kv", 4, free, [Entry("n", [0, 1])], held, tier="host", first_id=0)

    own, fill = Hold("transfer", "prefetch", [2]), Hold("transfer", "prefetch", [2], "write")
    assert kinds(tree([3, 4]), host([3], own, fill)) == []
    (lost,) = check(tree([3, 4]), host([3], fill))
    assert (lost.pool, lost.message) == ("host-kv", "host-kv slot 2 has no owner")
    assert kinds(host([2, 3], fill)) == [("double-owner", (2,))]
    assert kinds(host([2, 3, 4])) == [("foreign-id", (4,))]


@pytest.mark.parametrize("build", [blocks, tree])
def test_only_what_a_transfer_has_yet_to_fill_goes_unchecked(build):
    def wrong_ids(hashes, mode):
        free = [1, 3, 4] if build is blocks else [3, 4]
        contents = Contents([(0, 2)], [1, 2], np.array(hashes))
        pool = build(free, Hold("transfer", "load", [2], mode), contents=contents)
        return [(v.kind, v.ids) for v in check(pool, prefixes=[Prefix("n", -1, (7, 8))])]

    first, second = running_hashes((7, 8))
    assert wrong_ids([first, 0], "write") == wrong_ids([first, second], "read") == []
    assert wrong_ids([first, 0], "read") == [("content", (2,))]
    assert wrong_ids([0, 0], "write") == [("content", (1,))]


@pytest.mark.parametrize(
    ("counts", "right"), [("free", 4), ("tree", 3), ("locked", 1), ("unlocked", 2), ("session", 2)]
)
def test_counters_count_a_shared_block_once(counts, right):
    def counting(value):
        held = Hold("session", "s", [1, 4], "shared"), Hold("session", "t", [1], "shared")
        counters = [Counter("total", value, counts)]
        return blocks([2, 3, 5, 6], *held, cached=(1, 1, 2, 3), size=6, counters=counters)

    assert kinds(counting(right)) == []
    assert kinds(counting(right + 1)) == kinds(counting(right - 1)) == [("counter", ())]


@pytest.mark.parametrize(
    ("pool", "words"),
    [
        (Pool("p", 1, [1], rule="refcount"), "Did you mean 'refcounted'"),
        (Pool("p", 1, [1], tier="cpu"), "unknown tier 'cpu'"),
        (blocks([2, 3, 4], Hold("request", "a", [1], "share")), "request a the unknown mode"),
        (tree([3, 4], Hold("request", "a", [1], "share")), "Did you mean 'shared'"),
        (blocks([1, 2, 3, 4], uses("a", 1, protected=False)), "only a read or a write"),
        (tree([3, 4], uses("a", 1, cache_group=1)), "only a refcounted pool"),
        (blocks([1, 2, 3, 4], references=[0] * 5), "for each of its 4 ids"),
        (blocks([1, 2, 3, 4], aliases=[Entry("h", [1])]), "give them as entries"),
    ],
)
def test_a_misused_record_is_the_backends_error(pool, words):
    with pytest.raises(SlotsimError, match=words):
        check(pool)


@pytest.mark.parametrize(
    ("pools", "words"),
    [
        ([Pool("kv", 1, [], holds=[Hold("Extra", "x", [1])])], "unknown party"),
        ([Pool("kv", 1, [1], counters=[Counter("n", 1, "available")])], "a counter of"),
        ([Pool("kv", 1, [1])] * 2, "two pools with one name"),
    ],
)
def test_a_slip_in_a_census_is_the_backends_error(pools, words):
    with pytest.raises(SlotsimError, match=words):
        Checker().check_census(Census(pools))

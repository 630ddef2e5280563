"""A census in the first release's records gives the findings that it gave then."""

from pathlib import Path

import pytest

import slotsim
from slotsim.invariants.census import Census, Claim, Counter, Lock, Pool, as_holds, holder_of
from slotsim.invariants.checker import Checker


def messages(*claims, size=3, **rest):
    census = as_holds(Census([Pool("kv", size, claims, **rest)]))
    return [f"{v.kind}: {v.message}" for v in Checker().check_census(census)]


def free(*ids):
    return Claim("free", "", ids)


def test_the_records_keep_their_fields_in_order():
    assert Claim.__struct_fields__ == ("party", "name", "ids", "borrowed", "locked")
    fields = ("name", "size", "claims", "locks", "counters", "contents", "first_id")
    assert Pool.__struct_fields__ == fields
    assert holder_of(Claim("group", "", ())) == "alloc group"


def test_owners_are_named_in_the_order_of_their_claims():
    claims = free(1, 2, 3), Claim("tree", "n", [1]), Claim("request", "a", [1])
    assert messages(*claims)[0].endswith("owned by the free list and tree n and request a")
    assert messages(*claims[::-1])[0].endswith("owned by request a and tree n and the free list")


def test_several_free_lists_locks_and_counters_carry_over():
    claims = free(0), free(1), Claim("tree", "n", [2], locked=True)

    def counting(count):
        locks, counters = [Lock("n", count, ("request a",))], [Counter("held", count, "locked")]
        return messages(*claims, locks=locks, counters=counters, first_id=0)

    assert counting(1) == []
    assert [message.partition(":")[0] for message in counting(2)] == ["lock", "counter"]


def test_a_tree_may_borrow_but_a_request_may_not_borrow_what_is_free():
    cached, borrower = Claim("tree", "h", [1, 2], True), Claim("request", "b", [1], True)
    assert messages(free(2, 3), cached, Claim("request", "a", [1]), borrower) == []
    assert messages(free(1, 2, 3), cached, Claim("extra", "store", [1], True)) == []
    assert messages(free(1, 2, 3), cached, borrower) == [
        "double-owner: kv slot 1 is on the free list while held by request b"
    ]
    assert messages(free(1, 2, 3), borrower) == [
        "lock: request b borrows kv slot 1, which the tree does not hold"
    ]


def test_what_is_no_census_is_the_backends_error():
    with pytest.raises(slotsim.SlotsimError, match="not a Census"):
        as_holds(None)
    with pytest.raises(slotsim.SlotsimError, match="not a Pool"):
        as_holds(Census([free(1)]))


def test_only_the_conversion_is_imported_from_the_old_records():
    root = Path(slotsim.__file__).parents[1]
    packages = ("slotsim", "reports", "sim", "backend", "invariants", "scenarios")
    sources = {path.resolve() for name in packages for path in (root / name).rglob("*.py")}
    lines = [line for path in sources for line in path.read_text().splitlines()]
    assert {line for line in lines if "invariants.census" in line} == {
        "from slotsim.invariants.census import as_holds"
    }

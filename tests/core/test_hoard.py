"""A holder's need bounds what it holds, under either rule."""

import pytest

from slotsim.invariants.checker import Checker
from slotsim.invariants.holds import Census, Counter, Entry, Hold, Need, Pool


def check(pool):
    return Checker().check_census(Census([pool]))


def blocks(holds, *needs):
    held = {block for hold in holds for block in hold.ids}
    free = [block for block in range(1, 31) if block not in held]
    return Pool("blocks", 30, free, holds=holds, rule="refcounted", needs=needs)


def states(count, **rest):
    return Hold("request", "a", list(range(1, count + 1)), **rest)


ONE_STATE = Need("request", "a", 1, 1, "its state", spent_first=True)


def test_one_request_with_26_state_blocks_is_a_hoard_of_all_but_the_newest():
    (found,) = check(blocks([states(26)], ONE_STATE))
    assert (found.kind, found.ids, found.requests) == ("hoard", tuple(range(1, 26)), ("a",))
    assert found.note == "26 held = 1 for its state + 1 of slack + 24 too many"
    assert check(blocks([states(26)])) == []


@pytest.mark.parametrize(("count", "kinds"), [(2, []), (3, ["hoard"])])
def test_the_slack_is_allowed_and_no_more(count, kinds):
    assert [each.kind for each in check(blocks([states(count)], ONE_STATE))] == kinds


def test_other_holders_groups_and_transfers_do_not_count():
    others = [
        Hold("request", "a", [5, 6, 7], cache_group=1),
        Hold("request", "a", [8, 9], "read"),
        Hold("session", "a", [10, 11, 12]),
    ]
    assert check(blocks([states(2), *others], ONE_STATE)) == []


def test_borrowed_pages_count_and_the_last_are_those_past_its_length():
    holds = [Hold("request", "a", [1, 2], "shared"), Hold("request", "a", [4, 3])]
    need = Need("request", "a", 3, 0, "its tokens")
    (found,) = check(Pool("kv", 4, [], [Entry("n", [1, 2])], holds, needs=[need]))
    assert found.message == "request a goes on holding kv slot 3, which it cannot use"


@pytest.mark.parametrize(("value", "is_wrong"), [(0, True), (1, False), (2, False), (3, True)])
def test_a_total_that_can_only_be_bounded(value, is_wrong):
    counter = Counter("protected size", value, "locked", between=(1, 2))
    found = check(Pool("swa", 2, [], [Entry("n", [1, 2])], counters=[counter]))
    assert [each.message.endswith("counts from 1 to 2") for each in found] == [True] * is_wrong

"""To follow a pool's changes gives the verdict of counting all its ids, whatever is done to it."""

import collections
import random
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from slotsim.backend.device_ids import DeviceIds
from slotsim.errors import SlotsimError
from slotsim.invariants import free_lists
from slotsim.invariants.checker import Checker
from slotsim.invariants.holds import Census, Counter, Entry, Hold, Lock, Pool
from slotsim.invariants.ledger import Ledger
from slotsim.invariants.violation import joined

SIZE = 12
NODES, REQUESTS = ("n1", "n2", "n3"), ("a", "b")
ON_A_GPU = pytest.param(
    "cuda",
    marks=[
        pytest.mark.cuda,
        pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    ],
)


class Engine:
    def __init__(self, dice):
        self.dice = dice
        self.first_id = dice.choice([0, 1])
        self.lists = {name: [] for name in ("free", *NODES, *REQUESTS)}
        self.lists["free"] += range(self.first_id, self.first_id + SIZE)

    def move(self):
        for _ in range(self.dice.randrange(4)):
            origin, target = (self.dice.choice(list(self.lists.values())) for _ in range(2))
            start = self.dice.randrange(len(origin) + 1)
            cut = slice(start, start + self.dice.randrange(6))
            ids, origin[cut] = origin[cut], []
            at = self.dice.randrange(len(target) + 1)
            target[at:at] = ids

    def pool(self):
        lists, locked = self.lists, {name: self.dice.choice(NODES) for name in REQUESTS}
        holds = [Hold("request", name, lists[name][:]) for name in REQUESTS]
        holds += [Hold("request", name, lists[locked[name]][:], "shared") for name in REQUESTS]
        holds.append(Hold("transfer", "copy", lists["n1"][:2], "read"))
        lockers = {
            node: tuple(f"request {name}" for name in REQUESTS if locked[name] == node)
            for node in NODES
        }
        entries = [Entry(node, lists[node][:], bool(lockers[node])) for node in NODES]
        locks = [Lock(node, len(names), names) for node, names in lockers.items() if names]
        total = sum(len(entry.ids) for entry in entries if entry.locked)
        counters = [Counter("locked", total, "locked"), Counter("free", len(lists["free"]), "free")]
        return Pool(
            "kv", SIZE, lists["free"][:], entries, holds, locks, counters, first_id=self.first_id
        )


def spoiled(pool, dice):
    """One mistake, which now and then is none."""
    wrong_id = dice.randrange(-2, SIZE + 3)
    ids = dice.choice([pool.free, *(each.ids for each in (*pool.entries, *pool.holds))])
    match dice.randrange(7):
        case 0:
            ids.append(wrong_id)
        case 1 if ids:
            ids.pop(dice.randrange(len(ids)))
        case 2 | 3 if ids:
            ids[dice.randrange(len(ids))] = wrong_id
        case 4:
            pool.locks[0] = replace(pool.locks[0], count=dice.randrange(4))
        case 5:
            pool.locks.append(Lock("gone", dice.randrange(2), ("request a",) * dice.randrange(2)))
        case 6:
            pool.entries[0] = replace(pool.entries[0], locked=not pool.entries[0].locked)
    return pool


def on(device, pool):
    free = torch.tensor(pool.free, dtype=torch.int64, device=device or "cpu")
    return replace(pool, free=DeviceIds(free) if device else free.numpy())


@pytest.mark.parametrize("device", [None, "cpu", ON_A_GPU])
@settings(max_examples=120)
@given(seed=st.integers(0, 2**32))
def test_every_way_of_checking_gives_the_same_verdict(device, seed):
    engine = Engine(random.Random(seed))
    ledger, checker = Ledger(on(device, engine.pool())), Checker()
    for is_last in (False, False, False, True):
        engine.move()
        pool = spoiled(engine.pool(), engine.dice) if is_last else engine.pool()
        found = Checker().check_census(Census([pool]))
        assert is_last or not found
        assert ledger.vouches_for(on(device, pool)) == (not found)
        assert checker.check_census(Census([on(device, pool)])) == found


def sound_pool():
    """Its ids are lists and arrays that the engine goes on writing to."""
    return Pool(
        "kv",
        6,
        np.array([5, 6]),
        [Entry("n1", np.array([1, 2]), locked=True)],
        [Hold("request", "a", [1, 2], "shared"), Hold("request", "a", [3, 4])],
        [Lock("n1", 1, ["request a"])],
        [Counter("locked", 2, "locked")],
    )


def written(part, value):
    return lambda pool: part(pool).__setitem__(0, value)


WRITES = {
    "free list": written(lambda pool: pool.free, 6),
    "entry": written(lambda pool: pool.entries[0].ids, 3),
    "borrowed ids": written(lambda pool: pool.holds[0].ids, 5),
    "own ids": written(lambda pool: pool.holds[1].ids, 4),
    "mode": written(lambda pool: pool.holds, Hold("request", "a", [1, 2])),
    "locked": written(lambda pool: pool.entries, Entry("n1", [1, 2])),
    "lock count": written(lambda pool: pool.locks, Lock("n1", 2, ("request a",))),
    "lockers": lambda pool: pool.locks[0].holders.clear(),
    "counter": written(lambda pool: pool.counters, Counter("locked", 3, "locked")),
}


@pytest.mark.parametrize("large_from", [0, 100], ids=["large", "small"])
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_in_place_to_a_pool_that_was_long_unchanged_is_found(write, large_from):
    checker, census = Checker(), Census([pool := sound_pool()])
    with mock.patch("slotsim.invariants.checker.LARGE_POOL_SIZE", large_from):
        assert not any(checker.check_census(census) for _ in range(3))
        write(pool)
        found = checker.check_census(census)
        assert found == checker.check_census(census) == Checker().check_census(census) != []


@pytest.mark.parametrize(
    "change",
    [
        {"first_id": 0},
        {"size": 7},
        {"references": [0] * 6},
        {"holds": [*sound_pool().holds, Hold("transfer", "copy", [5], "write")]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_pool_with_the_same_ids_is_checked_again_if_anything_else_differs(change):
    unprotected = Hold("transfer", "copy", [5], "write", protected=False)
    checker, pool = Checker(), replace(sound_pool(), holds=[*sound_pool().holds, unprotected])
    assert not checker.check_census(Census([pool]))
    assert checker.check_census(Census([replace(pool, **change)]))


def test_ids_in_a_set_are_refused():
    with pytest.raises(SlotsimError, match=r"has the ids \{1, 2\}. Give a list"):
        Checker().check_census(Census([Pool("kv", 2, {1, 2})]))


@settings(max_examples=300)
@given(seed=st.integers(0, 2**32))
def test_the_changes_to_a_long_list_are_exact_wherever_its_run_is_broken(seed):
    dice, ids = random.Random(seed), list(range(1, 201))
    with mock.patch.object(free_lists, "LONG_LIST", 1):
        last = free_lists.LastReading(ids, 1, 200)
        for _ in range(3):
            gains = collections.Counter()
            gains.subtract(ids)
            start = dice.choice([0, len(ids), dice.randrange(len(ids) + 1)])
            near = [start + dice.randrange(-2, 5) for _ in range(dice.randrange(3))]
            ids[start : start + dice.choice([len(near), dice.randrange(9)])] = near
            left, came = last.move_to(ids)
            gains.update(ids + joined(left).tolist())
            assert +gains == collections.Counter(joined(came).tolist())
            assert not -gains


def test_a_draw_from_a_long_list_changes_only_the_ids_that_were_drawn():
    size = free_lists.LONG_LIST + 100
    free = np.concatenate([[9, 3], np.arange(11, size + 1), [7, 1]])
    last = free_lists.LastReading(free, 1, size)
    assert [joined(ids).tolist() for ids in last.move_to(free[4:])] == [[9, 3, 11, 12], []]
    free[50_000] += 1
    left, came = map(joined, last.move_to(free[4:]))
    assert (np.setdiff1d(left, came).tolist(), len(left) - len(came)) == ([50_009], 0)


class Guarded(DeviceIds):
    def __array__(self, *_, **__):
        raise AssertionError("the free list came to the host")

    __iter__ = __getitem__ = __array__


@pytest.mark.parametrize("device", ["cpu", ON_A_GPU])
def test_a_list_that_was_short_stays_on_the_device_once_it_is_long_again(device):
    ids = torch.arange(1, 10, device=device)
    last = free_lists.LastReading(DeviceIds(ids), 1, 9)
    readings = [[8, 9], DeviceIds(ids[4:]), Guarded(ids[5:]), [9]]
    changes = ([set(joined(each).tolist()) for each in last.move_to(free)] for free in readings)
    net = [(sorted(left - came), sorted(came - left)) for left, came in changes]
    assert net == [([1, 2, 3, 4, 5, 6, 7], []), ([], [5, 6, 7]), ([5], []), ([6, 7, 8], [])]


@pytest.mark.parametrize("device", ["cpu", ON_A_GPU])
def test_only_the_verdict_leaves_the_device(device):
    size = 758_528
    free = torch.arange(101, size + 1, device=device)
    holds = [Hold("request", "a", np.arange(1, 101)), Hold("transfer", "copy", [7], "write")]
    pool = Pool("kv", size, Guarded(free), holds=holds, counters=[Counter("n", size - 100, "free")])
    assert Checker().check_census(Census([pool])) == []
    free[500_000] = 7
    found = Checker().check_census(Census([replace(pool, free=DeviceIds(free))]))
    assert [(each.kind, each.ids) for each in found[:2]] == [
        ("double-owner", (7,)),
        ("leak", (500_101,)),
    ]

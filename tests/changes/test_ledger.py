"""To follow a pool's changes gives the verdict of counting all its ids, whatever is done to it."""

import random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from slotsim.backend.device_ids import DeviceIds
from slotsim.invariants.checker import Checker
from slotsim.invariants.holds import Census, Counter, Entry, Hold, Lock, Pool
from slotsim.invariants.ledger import Ledger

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
    ledger = Ledger(on(device, engine.pool()))
    for is_last in (False, False, False, True):
        engine.move()
        pool = spoiled(engine.pool(), engine.dice) if is_last else engine.pool()
        found = Checker().check_census(Census([pool]))
        assert is_last or not found
        assert ledger.vouches_for(on(device, pool)) == (not found)
        assert Checker().check_census(Census([on(device, pool)])) == found


@pytest.mark.parametrize("device", ["cpu", ON_A_GPU])
def test_only_the_verdict_leaves_the_device(device):
    class Guarded(DeviceIds):
        def __array__(self, *_, **__):
            raise AssertionError("the free list came to the host")

        __iter__ = __getitem__ = __array__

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

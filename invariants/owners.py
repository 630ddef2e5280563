"""What follows from a pool's census: who has each id, and the sum of free, tree and live."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from slotsim.invariants.holds import Entry, Hold, Ids, Mode, Pool, holder_name
from slotsim.invariants.violation import joined


class Stake(Struct, frozen=True, gc=False):
    """The free list, an entry or a hold, in one shape for those who name them."""

    party: str
    name: str
    ids: Ids
    mode: Mode = "exclusive"
    locked: bool = False

    @property
    def label(self) -> str:
        return holder_name(self.party, self.name) + _DOING.get(self.mode, "")


_DOING = {"pin": " (pin)", "read": " (reading)", "write": " (writing)"}


def stake_of(each: Entry | Hold) -> Stake:
    if isinstance(each, Entry):
        return Stake("tree", each.name, each.ids, locked=each.locked)
    return Stake(each.party, each.name, each.ids, each.mode)


def keeping(pool: Pool) -> list[Hold]:
    """The holds that keep their ids off the free list by themselves."""
    if pool.rule == "refcounted":
        return [hold for hold in pool.holds if hold.protected]
    return [hold for hold in pool.holds if hold.mode == "exclusive"]


def owners(pool: Pool) -> list[Stake]:
    """The free list and all that keep ids off it, in the order in which a message names them."""
    entries = () if pool.rule == "refcounted" else pool.entries
    stakes = [Stake("free", "", pool.free), *map(stake_of, keeping(pool)), *map(stake_of, entries)]
    ranks = {name: rank for rank, name in reversed(list(enumerate(pool.naming_order)))}
    last = len(pool.naming_order)
    return sorted(stakes, key=lambda stake: ranks.get(stake.label, ranks.get(stake.party, last)))


def guests(pool: Pool) -> list[Stake]:
    """The pins and transfers on ids that something else must keep off the free list."""
    if pool.rule == "refcounted":
        return [stake_of(hold) for hold in pool.holds if not hold.protected]
    return [stake_of(hold) for hold in pool.holds if hold.mode not in ("exclusive", "shared")]


def distinct(parts: Sequence[Entry | Hold]) -> NDArray[np.int64]:
    """Their ids, sorted and once each."""
    ids = joined([part.ids for part in parts])
    ids.sort()  # np.unique hashes, which is several times slower.
    first = np.ones(len(ids), dtype=np.bool_)
    first[1:] = ids[1:] != ids[:-1]
    return ids[first]


def totals(pool: Pool) -> tuple[int, int, int]:
    """Free, tree and live. In a refcounted pool, the tree is the cached part of the free list."""
    if pool.rule == "refcounted":
        tree = int(np.count_nonzero(np.isin(distinct(pool.entries), joined([pool.free]))))
        return len(pool.free) - tree, tree, len(distinct(keeping(pool)))
    tree = sum(len(entry.ids) for entry in pool.entries)
    return len(pool.free), tree, sum(len(hold.ids) for hold in keeping(pool))


def times_in(ids: Ids, slot_id: int) -> int:
    return int(np.count_nonzero(np.asarray(ids) == slot_id))


def named(slot_id: int, stakes: Sequence[Stake]) -> str:
    """Such as "the free list and request a (2 times)"."""
    names = []
    for stake in stakes:
        if times := times_in(stake.ids, slot_id):
            name = "the free list" if stake.party == "free" else stake.label
            names.append(name if times == 1 else f"{name} ({times} times)")
    return " and ".join(names)

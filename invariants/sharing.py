"""Ids that several hold at once are held as their pool's rule allows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from slotsim.invariants.free_lists import is_on_device
from slotsim.invariants.holds import Hold, Pool, holder_name
from slotsim.invariants.owners import Stake, distinct, guests, named, stake_of, times_in
from slotsim.invariants.partition import check_inside, free_while_held
from slotsim.invariants.violation import Violation, joined, slots


def check_sharing(pool: Pool) -> list[Violation]:
    if pool.rule == "refcounted":
        cached = [Stake("tree", entry.name, entry.ids) for entry in pool.entries]
        return check_inside(pool, cached + guests(pool)) + _check_users(pool)
    others = [hold for hold in pool.holds if hold.mode != "exclusive"]
    if not others:
        return []
    borrowers = [hold for hold in others if hold.mode == "shared" or hold.mode == "pin"]
    found = _check_cached(pool, borrowers) if borrowers else []
    if pool.aliases and not found:
        # An entry's own id on the free list breaks the partition, but an alias's does not.
        found += _check_not_free(pool, [hold for hold in borrowers if hold.party == "request"])
    if len(borrowers) < len(others):
        transfers = [hold for hold in others if hold.mode not in ("shared", "pin")]
        found += check_inside(pool, [stake_of(hold) for hold in transfers])
        found += _check_not_free(pool, [hold for hold in transfers if hold.protected])
    return found


def _check_cached(pool: Pool, borrowers: Sequence[Hold]) -> list[Violation]:
    """Whatever is shared or pinned, the tree holds."""
    # The two ends catch every id that is outside the pool, and are never marked.
    cached = np.zeros(pool.first_id + pool.size + 2, dtype=np.bool_)
    entries = (*pool.entries, *pool.aliases)
    cached.put(joined([entry.ids for entry in entries]) + 1, True, mode="clip")
    cached[0] = cached[-1] = False
    borrowed = joined([hold.ids for hold in borrowers])
    if np.count_nonzero(cached.take(borrowed + 1, mode="clip")) == len(borrowed):
        return []
    found = []
    for hold in borrowers:
        borrowed = joined([hold.ids])
        if ids := tuple(np.unique(borrowed[~cached.take(borrowed + 1, mode="clip")]).tolist()):
            message = (
                f"{holder_name(hold.party, hold.name)} "
                f"{'pins' if hold.mode == 'pin' else 'borrows'} {slots(pool.name, ids)}, "
                "which the tree does not hold"
            )
            found.append(Violation("lock", pool.name, ids, message))
    return found[:1]


def _check_not_free(pool: Pool, holds: Sequence[Hold]) -> list[Violation]:
    held = joined([hold.ids for hold in holds])
    if not len(held) or not _may_be_free(pool, held):
        return []
    held = distinct(holds)
    ids = tuple(held[np.isin(held, joined([pool.free]))].tolist())
    return [free_while_held(pool, ids, [stake_of(hold) for hold in holds])] if ids else []


def _may_be_free(pool: Pool, ids: NDArray[np.int64]) -> bool:
    """A table of marks takes a tenth of the calls of `isin`. Its ends stand for all foreign ids."""
    if is_on_device(pool.free):
        return pool.free.has_any(ids)
    marked = np.zeros(max(pool.first_id + pool.size, 0) + 1, dtype=np.bool_)
    marked.put(ids, True, mode="clip")
    return bool(np.count_nonzero(marked.take(np.asarray(pool.free, np.int64), mode="clip")))


def _check_users(pool: Pool) -> list[Violation]:
    """Two may use an id only if both share it, in one group, and they are not the same holder."""
    users = [hold for hold in pool.holds if hold.mode == "exclusive" or hold.mode == "shared"]
    if not users:
        return []
    # With a holder's holds together, every clash shows between two neighbours in the order of ids.
    users.sort(key=lambda hold: (hold.party, hold.name))
    # Each id carries its hold's index in its low bits, since a sort is far quicker than an argsort.
    bits = len(users).bit_length()
    keys = joined([hold.ids for hold in users]) << bits
    keys |= np.arange(len(users)).repeat([len(hold.ids) for hold in users])
    keys.sort()
    ids, hold_of = keys >> bits, keys & ((1 << bits) - 1)
    repeats = np.flatnonzero(ids[1:] == ids[:-1])
    if not len(repeats):
        return []
    numbers: dict[tuple[str, str], int] = {}
    traits = [
        (numbers.setdefault((h.party, h.name), len(numbers)), h.cache_group, h.mode == "exclusive")
        for h in users
    ]
    holder, group, exclusive = np.array(traits).T
    one, other = hold_of[repeats], hold_of[repeats + 1]
    clash = (holder[one] == holder[other]) | (group[one] != group[other])
    clash |= (exclusive[one] | exclusive[other]) > 0
    if not clash.any():
        return []
    return [_describe_clash(pool, tuple(np.unique(ids[repeats[clash]]).tolist()), users)]


def _describe_clash(pool: Pool, ids: tuple[int, ...], users: Sequence[Hold]) -> Violation:
    users = [hold for hold in users if times_in(hold.ids, ids[0])]
    several_groups = len({hold.cache_group for hold in users}) > 1
    names = [
        named(ids[0], [stake_of(hold)])
        + (f" in group {hold.cache_group}" if several_groups else "")
        + (" exclusively" if hold.mode == "exclusive" else "")
        for hold in users
    ]
    message = f"{slots(pool.name, ids, 'is', 'are')} held by {' and '.join(names)}"
    return Violation("double-owner", pool.name, ids, message)

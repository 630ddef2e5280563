"""Expected = free + tree + live: every id of a pool has exactly one owner."""

import functools

import numpy as np
from numpy.typing import NDArray

from slotsim.invariants.census import Claim, Pool, holder_of
from slotsim.invariants.violation import Violation, joined, slots

_SORT_BELOW = 1024
"""For a small pool, a sort takes fewer numpy calls than a marking pass, and calls are the cost."""


def check_partition(pool: Pool) -> list[Violation]:
    owned = joined([claim.ids for claim in pool.claims if not claim.borrowed])
    if len(owned) == pool.size and _covers(owned, pool.first_id):
        return []
    return _diagnose(pool)


def _covers(owned: NDArray[np.int64], first_id: int) -> bool:
    """Whether every id is there. With as many claims as ids, each is then there once."""
    if len(owned) < _SORT_BELOW:
        owned.sort()
        return owned.tobytes() == _all_ids(first_id, len(owned))
    end = first_id + len(owned)
    if owned.view(np.uint64).max() >= end:  # As unsigned, a negative id is too large as well.
        return False
    marked = np.zeros(end, dtype=np.bool_)
    marked[owned] = True
    return bool(marked[first_id:].all())


@functools.lru_cache(maxsize=64)
def _all_ids(first_id: int, size: int) -> bytes:
    return np.arange(first_id, first_id + size, dtype=np.int64).tobytes()


def _diagnose(pool: Pool) -> list[Violation]:
    owners = [claim for claim in pool.claims if not claim.borrowed]
    free, free_foreign = _count(pool, [claim for claim in owners if claim.party == "free"])
    held, held_foreign = _count(pool, [claim for claim in owners if claim.party != "free"])

    def ids_where(mask: NDArray[np.bool_]) -> tuple[int, ...]:
        return tuple((np.flatnonzero(mask) + pool.first_id).tolist())

    lost = ids_where(free + held == 0)
    note = _tally(pool, owners, len(lost))
    found = []
    if foreign := tuple(np.union1d(free_foreign, held_foreign).tolist()):
        span = f"{pool.first_id} to {pool.first_id + pool.size - 1}"
        message = (
            f"{slots(pool.name, foreign, 'is', 'are')} outside the pool ({span}), "
            f"yet held by {_owners_of(foreign[0], owners)}"
        )
        found.append(Violation("foreign-id", pool.name, foreign, message, note))
    if twice := ids_where(free > 1):
        message = f"{slots(pool.name, twice, 'is', 'are')} on the free list twice"
        found.append(Violation("double-free", pool.name, twice, message, note))
    if shared := ids_where(np.minimum(free, 1) + held > 1):
        subject = slots(pool.name, shared, "is", "are")
        message = f"{subject} owned by {_owners_of(shared[0], owners)}"
        found.append(Violation("double-owner", pool.name, shared, message, note))
    if lost:
        message = f"{slots(pool.name, lost, 'has', 'have')} no owner"
        found.append(Violation("leak", pool.name, lost, message, note))
    return found


def _count(pool: Pool, claims: list[Claim]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """How often each id of the pool is claimed, and the claimed ids that are not of the pool."""
    ids = joined([claim.ids for claim in claims])
    inside = (ids >= pool.first_id) & (ids < pool.first_id + pool.size)
    return np.bincount(ids[inside] - pool.first_id, minlength=pool.size), ids[~inside]


def _owners_of(slot_id: int, owners: list[Claim]) -> str:
    names = []
    for claim in owners:
        if times := np.count_nonzero(np.asarray(claim.ids) == slot_id):
            name = "the free list" if claim.party == "free" else holder_of(claim)
            names.append(name if times == 1 else f"{name} ({times} times)")
    return " and ".join(names)


def _tally(pool: Pool, owners: list[Claim], lost: int) -> str:
    free = sum(len(claim.ids) for claim in owners if claim.party == "free")
    tree = sum(len(claim.ids) for claim in owners if claim.party == "tree")
    live = sum(len(claim.ids) for claim in owners) - free - tree
    surplus = free + tree + live + lost - pool.size
    return (
        f"{pool.size:,} expected = {free:,} free + {tree:,} tree + {live:,} live"
        + (f" + {lost:,} lost" if lost else "")
        + (f" - {surplus:,} surplus" if surplus else "")
    )

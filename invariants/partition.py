"""Expected = free + tree + live: every id of a pool is either on the free list or kept off it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from slotsim.invariants.free_lists import is_on_device
from slotsim.invariants.holds import Ids, Pool
from slotsim.invariants.owners import Stake, distinct, keeping, named, owners, totals
from slotsim.invariants.violation import Violation, joined, slots

_FEW_IDS = 128
"""Python sorts so few in less time than NumPy takes to be called."""


def check_partition(pool: Pool) -> list[Violation]:
    parts: list[Ids]
    if pool.rule == "refcounted":
        parts = [distinct(keeping(pool))]
    else:
        parts = [hold.ids for hold in pool.holds if hold.mode == "exclusive"]
        for entry in pool.entries:
            parts.append(entry.ids)
    if is_on_device(pool.free):
        held = joined(parts)
        is_sound = len(held) + len(pool.free) == pool.size
        is_sound = is_sound and pool.free.completes(held, pool.first_id)
    else:
        parts.append(pool.free)
        is_sound = _covers(parts, pool.first_id, pool.first_id + pool.size)
    return [] if is_sound else _diagnose(pool)


def _covers(parts: Sequence[Ids], first_id: int, end_id: int) -> bool:
    """Whether every id is there. With as many claims as ids, each is then there once."""
    if end_id - first_id < _FEW_IDS or first_id < 0:
        ids: list[int] = []
        for part in parts:
            ids.extend(part.tolist() if hasattr(part, "tolist") else part)
        return sorted(ids) == list(range(first_id, end_id))
    owned = joined(parts)
    # As unsigned, a negative id is too large as well.
    if len(owned) != end_id - first_id or np.maximum.reduce(owned.view(np.uint64)) >= end_id:
        return False
    marks = bytearray(end_id)
    np.frombuffer(marks, np.bool_)[owned] = True
    return marks.find(0, first_id) < 0


def _diagnose(pool: Pool) -> list[Violation]:
    stakes = owners(pool)
    holders = [stake for stake in stakes if stake.party != "free"]
    free = count_each(pool, joined([pool.free]))
    held = count_each(pool, joined([stake.ids for stake in holders]))
    if pool.rule == "refcounted":
        held = np.minimum(held, 1)

    def ids_where(mask: NDArray[np.bool_]) -> tuple[int, ...]:
        return tuple((np.flatnonzero(mask) + pool.first_id).tolist())

    lost = ids_where(free + held == 0)
    note = _sum(pool, len(lost))
    found = check_inside(pool, stakes, note)
    if twice := ids_where(free > 1):
        message = f"{slots(pool.name, twice, 'is', 'are')} on the free list twice"
        found.append(Violation("double-free", pool.name, twice, message, note))
    if both := ids_where(np.minimum(free, 1) + held > 1):
        if pool.rule == "refcounted":
            found.append(free_while_held(pool, both, holders, note))
        else:
            message = f"{slots(pool.name, both, 'is', 'are')} owned by {named(both[0], stakes)}"
            found.append(Violation("double-owner", pool.name, both, message, note))
    if lost:
        message = f"{slots(pool.name, lost, 'has', 'have')} no owner"
        found.append(Violation("leak", pool.name, lost, message, note))
    return found


def count_each(pool: Pool, ids: NDArray[np.int64]) -> NDArray[np.intp]:
    """How often each id of the pool is among these."""
    places = ids - pool.first_id
    return np.bincount(places[places.view(np.uint64) < pool.size], minlength=pool.size)


def check_inside(pool: Pool, stakes: Sequence[Stake], note: str = "") -> list[Violation]:
    ids = joined([stake.ids for stake in stakes])
    outside = ids[(ids - pool.first_id).view(np.uint64) >= pool.size]
    if not len(outside):
        return []
    foreign = tuple(np.unique(outside).tolist())
    span = f"{pool.first_id} to {pool.first_id + pool.size - 1}"
    message = (
        f"{slots(pool.name, foreign, 'is', 'are')} outside the pool ({span}), "
        f"yet held by {named(foreign[0], stakes)}"
    )
    return [Violation("foreign-id", pool.name, foreign, message, note)]


def free_while_held(
    pool: Pool, ids: tuple[int, ...], holders: Sequence[Stake], note: str = ""
) -> Violation:
    subject = slots(pool.name, ids, "is", "are")
    message = f"{subject} on the free list while held by {named(ids[0], holders)}"
    return Violation("double-owner", pool.name, ids, message, note)


def _sum(pool: Pool, lost: int) -> str:
    free, tree, live = totals(pool)
    surplus = free + tree + live + lost - pool.size
    return (
        f"{pool.size:,} expected = {free:,} free + {tree:,} tree + {live:,} live"
        + (f" + {lost:,} lost" if lost else "")
        + (f" - {surplus:,} surplus" if surplus else "")
    )

"""One pool's changes of owner from step to step, as runs of slots."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from slotsim.invariants.census import Claim, Ids, Party, Pool, holder_of
from slotsim.invariants.step import Move, Site
from slotsim.invariants.violation import joined
from slotsim.sim.timeline.records import Call, Holder, PoolHistory
from slotsim.sim.timeline.tables import Numbering, Rows, Table, runs

FREE = Holder("free", "", "free")
"""Holder 0, so that an array of zeros is a free pool."""
NOBODY = Holder("lost", "", "nobody")
_MOST_OWNERS_NAMED = 4

Slots = NDArray[np.int64]
Owners = NDArray[np.int32]
"""A holder's number for each slot."""


class SlotLog:
    def __init__(self, pool: Pool, holders: Numbering[Holder], calls: Numbering[Call]) -> None:
        self._name, self._size, self._first_id = pool.name, pool.size, pool.first_id
        self._holder_numbers, self._call_numbers = holders, calls
        self._owners = self._all_free()
        self._changes, self._calls = Table(5), Table(4)

    def __len__(self) -> int:
        return len(self._changes) + len(self._calls)

    def see(self, step: int, claims: Sequence[Claim], *, sound: bool) -> None:
        """With `sound`, each slot is known to have one owner, so the long free list goes unread."""
        read = [one for one in claims if not one.borrowed and not (sound and one.party == "free")]
        numbers = [self._holder_numbers[_holder(one.party, one.name, one.locked)] for one in read]
        slots, holders = self._spread([one.ids for one in read], numbers)
        owners = self._all_free()
        owners[slots] = holders
        if not sound:
            self._mark_faults(owners, slots, holders)
        self._changes.add(_changes(step, self._owners, owners))
        self._owners = owners

    def see_moves(self, step: int, moves: Sequence[Move]) -> None:
        if ours := [move for move in moves if move.pool == self._name]:
            numbers = [self._call_numbers[Call(move.action, place_of(move.site))] for move in ours]
            self._calls.add(runs(step, *self._spread([move.ids for move in ours], numbers)))

    def begin_at(self, step: int) -> None:
        """Fold all that came before into this step."""
        owners, rows = self._all_free(), self._changes.rows()
        for _, first, count, _, after in rows[rows[:, 0] <= step]:
            owners[first : first + count] = after
        self._changes.cut(step + 1, _changes(step, self._all_free(), owners))
        self._calls.cut(step)

    def history(self) -> PoolHistory:
        tables = self._changes.packed(), self._calls.packed()
        return PoolHistory(self._name, self._size, self._first_id, *tables)

    def _all_free(self) -> Owners:
        return np.zeros(self._size, dtype=np.int32)

    def _spread(self, ids: Sequence[Ids], numbers: list[int]) -> tuple[Slots, NDArray[np.int32]]:
        """All the slots in these sequences, each beside its sequence's number."""
        slots = joined(ids) - self._first_id
        beside = np.repeat(np.array(numbers, dtype=np.int32), [len(each) for each in ids])
        inside = slots.view(np.uint64) < self._size
        # A foreign id has no row to be drawn in. Its finding names it.
        return (slots, beside) if inside.all() else (slots[inside], beside[inside])

    def _mark_faults(self, owners: Owners, slots: Slots, holders: NDArray[np.int32]) -> None:
        owner_counts = np.bincount(slots, minlength=self._size)
        if not owner_counts.all():
            owners[owner_counts == 0] = self._holder_numbers[NOBODY]
        known, is_shared = self._holder_numbers.items(), owner_counts[slots] > 1
        sharers: dict[int, list[Holder]] = {}
        for slot, number in zip(slots[is_shared].tolist(), holders[is_shared], strict=True):
            sharers.setdefault(slot, []).append(known[number])
        for slot, each in sharers.items():
            label = " + ".join(holder.label for holder in each[:_MOST_OWNERS_NAMED])
            owners[slot] = self._holder_numbers[Holder("shared", "", label, tuple(each))]


def place_of(site: Site | None) -> str:
    return f"{site} in {site.function}" if site else ""


@functools.lru_cache(maxsize=1 << 14)
def _holder(party: Party, name: str, locked: bool) -> Holder:
    label = holder_of(Claim(party, name, ()))
    return Holder("locked", name, f"{label} (locked)") if locked else Holder(party, name, label)


def _changes(step: int, before: Owners, after: Owners) -> Rows:
    slots = np.flatnonzero(before != after)
    return runs(step, slots, before[slots], after[slots])

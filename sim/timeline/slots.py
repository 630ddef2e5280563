"""One pool's changes of owner from step to step, as runs of slots."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from slotsim.invariants.census import Claim, Ids, Pool, holder_of
from slotsim.invariants.step import Move
from slotsim.invariants.violation import joined
from slotsim.sim.timeline.records import Call, Holder, PoolHistory
from slotsim.sim.timeline.tables import Numbering, Rows, Table, runs

FREE = Holder("free", "", "free")
"""Holder 0, so that an array of zeros is a free pool."""
NOBODY = Holder("lost", "", "nobody")
_MOST_OWNERS_NAMED = 4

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
        owning = [claim for claim in claims if not claim.borrowed]
        owners = self._all_free()
        for claim in owning:
            if claim.party != "free" and len(claim.ids):
                owners[self._slots(claim.ids)] = self._holder_numbers[_holder(claim)]
        if not sound:
            self._mark_faults(owners, owning)
        self._changes.add(_changes(step, self._owners, owners))
        self._owners = owners

    def see_move(self, step: int, move: Move) -> None:
        slots = np.sort(self._slots(move.ids))
        call = self._call_numbers[Call(move.action, f"{move.site} in {move.site.function}")]
        self._calls.add(runs(step, slots, np.full(len(slots), call, dtype=np.int32)))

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

    def _slots(self, ids: Ids) -> NDArray[np.intp]:
        """A foreign id has no row to be drawn in. Its finding names it."""
        slots = joined([ids]) - self._first_id
        return slots[(slots >= 0) & (slots < self._size)]

    def _mark_faults(self, owners: Owners, claims: list[Claim]) -> None:
        each = [self._slots(claim.ids) for claim in claims]
        owner_counts = np.bincount(joined(each), minlength=self._size)
        owners[owner_counts == 0] = self._holder_numbers[NOBODY]
        labels: dict[int, list[str]] = {}
        for claim, slots in zip(claims, each, strict=True):
            label = holder_of(claim)
            for slot in slots[owner_counts[slots] > 1].tolist():
                labels.setdefault(slot, []).append(label)
        for slot, names in labels.items():
            shared = Holder("shared", "", " + ".join(names[:_MOST_OWNERS_NAMED]))
            owners[slot] = self._holder_numbers[shared]


def _holder(claim: Claim) -> Holder:
    if claim.locked:
        return Holder("locked", claim.name, f"{holder_of(claim)}, locked")
    return Holder(claim.party, claim.name, holder_of(claim))


def _changes(step: int, before: Owners, after: Owners) -> Rows:
    slots = np.flatnonzero(before != after)
    return runs(step, slots, before[slots], after[slots])

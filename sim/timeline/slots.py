"""One pool's changes of owner from step to step, as runs of slots."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from slotsim.invariants.holds import Ids, Pool
from slotsim.invariants.owners import Stake, guests, keeping, owners, stake_of
from slotsim.invariants.partition import check_partition
from slotsim.invariants.sharing import check_sharing
from slotsim.invariants.step import Move, Site
from slotsim.invariants.violation import joined
from slotsim.sim.timeline.holders import NOBODY, holder_for, in_conflict, together
from slotsim.sim.timeline.records import Call, Holder, PoolHistory
from slotsim.sim.timeline.tables import Numbering, Rows, Table, runs

Slots = NDArray[np.int64]
Owners = NDArray[np.int32]
"""A holder's number for each slot."""


class SlotLog:
    def __init__(self, pool: Pool, holders: Numbering[Holder], calls: Numbering[Call]) -> None:
        self._name, self._size, self._first_id = pool.name, pool.size, pool.first_id
        self._tier = pool.tier
        self._holder_numbers, self._call_numbers = holders, calls
        self._owners = self._all_free()
        self._changes, self._calls = Table(5), Table(4)

    def __len__(self) -> int:
        return len(self._changes) + len(self._calls)

    def see(self, step: int, pool: Pool, *, sound: bool) -> None:
        """With `sound`, what nobody has is known to be free, so the long free list goes unread."""
        now = self._all_free()
        entries, kept = list(map(stake_of, pool.entries)), list(map(stake_of, keeping(pool)))
        refcounted = pool.rule == "refcounted"
        slots, holders = self._spread_stakes(entries if refcounted else entries + kept)
        now[slots] = holders
        if refcounted:
            self._add(now, kept, keeps=True)
        self._add(now, guests(pool), keeps=False)
        if not sound:
            self._mark_faults(now, pool)
        self._changes.add(_changes(step, self._owners, now))
        self._owners = now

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
        return PoolHistory(self._name, self._size, self._first_id, self._tier, *tables)

    def _all_free(self) -> Owners:
        return np.zeros(self._size, dtype=np.int32)

    def _spread(self, ids: Sequence[Ids], numbers: list[int]) -> tuple[Slots, NDArray[np.int32]]:
        """All the slots in these sequences, each beside its sequence's number."""
        slots = joined(ids) - self._first_id
        beside = np.repeat(np.array(numbers, dtype=np.int32), [len(each) for each in ids])
        inside = slots.view(np.uint64) < self._size
        # A foreign id has no row to be drawn in. Its finding names it.
        return (slots, beside) if inside.all() else (slots[inside], beside[inside])

    def _spread_stakes(self, stakes: Sequence[Stake]) -> tuple[Slots, NDArray[np.int32]]:
        numbers = [self._holder_numbers[holder_for(stake)] for stake in stakes]
        return self._spread([stake.ids for stake in stakes], numbers)

    def _add(self, now: Owners, stakes: Sequence[Stake], *, keeps: bool) -> None:
        """Put each stake beside whoever has its slots so far."""
        numbers = self._holder_numbers
        for stake in stakes:
            slots, newcomer = self._spread([stake.ids], [0])[0], holder_for(stake)
            present, places = np.unique(now[slots], return_inverse=True)
            joint = [together(numbers.item(n), newcomer, keeps=keeps) for n in present.tolist()]
            now[slots] = np.array([numbers[each] for each in joint], dtype=np.int32)[places]

    def _mark_faults(self, now: Owners, pool: Pool) -> None:
        """Only what the invariants object to is drawn as a fault."""
        contested = np.zeros(self._size, dtype=np.bool_)
        for violation in check_partition(pool) + check_sharing(pool):
            slots = self._spread([violation.ids], [0])[0]
            if violation.kind == "leak":
                now[slots] = self._holder_numbers[NOBODY]
            elif violation.kind in ("double-owner", "double-free"):
                contested[slots] = True
        if not contested.any():
            return
        stakes = owners(pool) + guests(pool)
        if pool.aliases:
            stakes += [stake_of(hold) for hold in pool.holds if hold.mode == "shared"]
        slots, holders = self._spread_stakes(stakes)
        rivals: dict[int, list[Holder]] = {}
        mask = contested[slots]
        for slot, number in zip(slots[mask].tolist(), holders[mask].tolist(), strict=True):
            rivals.setdefault(slot, []).append(self._holder_numbers.item(number))
        for slot, each in rivals.items():
            now[slot] = self._holder_numbers[in_conflict(each)]


def place_of(site: Site | None) -> str:
    return f"{site} in {site.function}" if site else ""


def _changes(step: int, before: Owners, after: Owners) -> Rows:
    slots = np.flatnonzero(before != after)
    return runs(step, slots, before[slots], after[slots])

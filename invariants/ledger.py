"""Follow a one-owner pool from one sound census to the next, at the cost of what has changed.

A pool that was sound is still sound if the ids that its parties gave up are exactly those that
they took. A ledger never reports: where it cannot vouch for a pool, the invariants decide from a
whole census. So a party that was wrongly left unread costs time, and is no false alarm.
"""

from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from slotsim.invariants.counters import check_counters
from slotsim.invariants.free_lists import IdArray, LastReading
from slotsim.invariants.holds import MAY_REST, Part, Pool, Scope
from slotsim.invariants.snapshot import ID_BYTES, Snapshot, is_plain, snapshot_of
from slotsim.invariants.violation import joined

_FREE = 0
"""In `_owners`. An entry's number is above it, and a holder's below."""


class Ledger:
    """Holders go by `party name`, as in a `Lock`. Ids are kept as bytes, which compare quickest."""

    def __init__(self, pool: Pool) -> None:
        """`pool` is whole and sound."""
        self._first_id, self._end_id = pool.first_id, pool.first_id + pool.size
        self._free = LastReading(pool.free, pool.first_id, pool.size)
        self._cached: dict[str, bytes] = {}
        self._owned: dict[str, bytes] = {}
        self._borrowed: dict[str, bytes] = {}
        self._locked_counts: dict[str, int] = {}
        self._locks: dict[str, list[str]] = {}
        """The nodes that each holder has locked."""
        self._lockers: Counter[str] = Counter()
        self._restless: set[str] = set()
        """The holders that every census has."""
        self._totals = Counter[str]()
        self._owners = np.zeros(self._end_id, np.int64)
        self._borrowers = np.zeros(self._end_id, np.int64)
        self._names, self._numbers = [""], dict[str, int]()
        self._left: list[IdArray] = []
        self._came: list[tuple[int, IdArray]] = []
        """Both are since the pool was last sound. Each arrival is with its new owner."""
        self._loans: list[tuple[int, IdArray]] = []
        self._whole: Snapshot | None = snapshot_of(pool)
        """Of the latest census, if that was whole and sound."""
        self._enter(self._whole, (), (), shows_locks=True)
        self._settle()

    @staticmethod
    def can_follow(pool: Pool) -> bool:
        return is_plain(pool) and pool.first_id >= 0

    def locked_by(self, holders: Iterable[str]) -> list[str]:
        return [node for each in (*holders, *self._restless) for node in self._locks.get(each, ())]

    def owners_of(self, ids: IdArray) -> Scope:
        numbers = set(self._owners.take(ids, mode="clip").ravel().tolist())
        nodes = {self._names[number] for number in numbers if number > _FREE}
        return Scope(nodes, {self._names[-number] for number in numbers if number < _FREE})

    def vouches_for(self, pool: Pool) -> bool:
        """Whether a whole pool's ownership, locks and counters are sound."""
        before, now = self._whole, snapshot_of(pool)
        self._see_free_list(pool)
        if now == before and not (self._left or self._came):
            return True
        holders = {*self._owned, *self._borrowed, *self._locks}
        is_sound = self._follow(pool, now, Part({*self._cached, *self._lockers}, holders)) is True
        self._whole = now if is_sound else None
        return is_sound

    def follow(self, pool: Pool, part: Part) -> bool | Scope:
        """Whether it is sound, or else who must be read too. After False, the ledger is spent."""
        self._whole = None
        self._see_free_list(pool)
        return self._follow(pool, snapshot_of(pool), part)

    def _see_free_list(self, pool: Pool) -> None:
        left, came = self._free.move_to(pool.free)
        self._left += left
        for ids in came:
            self._came.append((_FREE, ids))

    def _follow(self, pool: Pool, now: Snapshot, part: Part) -> bool | Scope:
        if (pool.first_id, pool.first_id + pool.size) != (self._first_id, self._end_id):
            return False
        nodes, holders, relocked = self._enter(now, part.nodes, part.holders, part.shows_locks)
        if (strays := self._strays()) is not None:
            owners = self.owners_of(strays)
            unread = Scope(relocked.union(owners.nodes) - nodes, set(owners.holders) - holders)
            return unread if unread.nodes or unread.holders else False
        if relocked - nodes:
            return Scope(relocked - nodes, ())
        totals = self._totals
        totals["free"], totals["unlocked"] = len(pool.free), totals["tree"] - totals["locked"]
        return (
            self._settle()
            and all(lock.count >= len(lock.holders) for lock in pool.locks)
            and (not part.shows_locks or self._has_right_locks(pool, nodes))
            and self._has_right_transfers(pool)
            and not check_counters(pool, totals)
        )

    def _enter(
        self, now: Snapshot, nodes: Collection[str], holders: Collection[str], shows_locks: bool
    ) -> tuple[set[str], set[str], set[str]]:
        """Give the nodes and the holders that were read, and the nodes whose lockers changed."""
        owned: dict[str, bytes] = {}
        borrowed: dict[str, bytes] = {}
        for party, name, mode, _, ids in now.holds:
            if mode != "read" and mode != "write":
                book, holder = owned if mode == "exclusive" else borrowed, f"{party} {name}"
                book[holder] = book.get(holder, b"") + ids
        locks: dict[str, list[str]] = {}
        for node, _, lockers in now.locks:
            for holder in lockers:
                locks.setdefault(holder, []).append(node)
        present = {*owned, *borrowed, *locks}
        read, relocked = present.union(holders, self._restless), set[str]()
        self._restless = {each for each in present if not each.startswith(MAY_REST)}
        for holder in read:
            self._enter_holder(holder, owned.get(holder, b""), borrowed.get(holder, b""))
            before, after = self._locks.pop(holder, []), locks.get(holder, [])
            if after:
                self._locks[holder] = after
            if before != after:
                relocked.update(before, after)
                self._lockers.update(after)
                self._lockers.subtract(before)
        for node in relocked:
            if not self._lockers[node]:
                del self._lockers[node]
        nodes = [*nodes, *(node for node, _, _ in now.locks)]
        return self._enter_entries(now, nodes, shows_locks), read, relocked

    def _enter_holder(self, holder: str, owned: bytes, borrowed: bytes) -> None:
        if owned != self._owned.get(holder, b""):
            left, came = _exchange(self._owned, holder, owned)
            self._left.append(left)
            self._came.append((-self._number_of(holder), came))
            if holder.startswith("session "):
                self._totals["session"] += len(came) - len(left)
        if borrowed != self._borrowed.get(holder, b""):
            left, came = _exchange(self._borrowed, holder, borrowed)
            self._loans += [(-1, left), (1, came)]

    def _enter_entries(self, now: Snapshot, nodes: Collection[str], shows_locks: bool) -> set[str]:
        cached, locked = dict.fromkeys(nodes, b""), dict[str, int]()
        for name, is_locked, ids in now.entries:
            cached[name] = cached.get(name, b"") + ids
            if is_locked or (not shows_locks and self._lockers[name]):
                locked[name] = locked.get(name, 0) + len(ids) // ID_BYTES
        for name, ids in cached.items():
            if ids != self._cached.get(name, b""):
                left, came = _exchange(self._cached, name, ids)
                self._left.append(left)
                self._came.append((self._number_of(name), came))
                self._totals["tree"] += len(came) - len(left)
            if name in locked or name in self._locked_counts:
                self._totals["locked"] += locked.get(name, 0) - self._locked_counts.pop(name, 0)
        self._locked_counts |= locked
        return set(cached)

    def _number_of(self, name: str) -> int:
        if name not in self._numbers:
            self._numbers[name] = len(self._names)
            self._names.append(name)
        return self._numbers[name]

    def _strays(self) -> IdArray | None:
        """None if the same ids came as left, and else those that only came."""
        if not (self._left or self._came):
            return None
        left, came = joined(self._left), joined([ids for _, ids in self._came])
        if left.tobytes() == came.tobytes():
            return None
        left.sort()
        came.sort()
        if left.tobytes() == came.tobytes():
            return None
        return came[~np.isin(came, left)]

    def _settle(self) -> bool:
        """Note the new owners. Then all that is borrowed must be an entry's."""
        moved = [ids for _, ids in self._came]
        for number, ids in self._came:
            self._owners[ids] = number
        for sign, ids in self._loans:
            if not self._is_inside(ids):
                return False
            np.add.at(self._borrowers, ids, sign)
            moved.append(ids)
        self._left, self._came, self._loans = [], [], []
        if not moved:
            return True
        ids = joined(moved)
        return not np.count_nonzero(self._borrowers[ids[self._owners[ids] <= _FREE]])

    def _has_right_locks(self, pool: Pool, nodes: Collection[str]) -> bool:
        counts = dict.fromkeys(nodes, 0)
        for lock in pool.locks:
            counts[lock.node] += lock.count
        return all(count == self._lockers[node] for node, count in counts.items())

    def _has_right_transfers(self, pool: Pool) -> bool:
        for hold in pool.holds:
            if hold.mode == "read" or hold.mode == "write":
                ids = joined([hold.ids])
                if not self._is_inside(ids) or (hold.protected and _FREE in self._owners[ids]):
                    return False
        return True

    def _is_inside(self, ids: IdArray) -> bool:
        return not len(ids) or (self._first_id <= ids.min() and ids.max() < self._end_id)


def _exchange(book: dict[str, bytes], name: str, now: bytes) -> tuple[IdArray, IdArray]:
    """The ids that left and those that came. Most often a request has added to its own."""
    before = book.pop(name, b"")
    if now:
        book[name] = now
    if now.startswith(before):
        before, now = b"", now[len(before) :]
    return np.frombuffer(before, np.int64), np.frombuffer(now, np.int64)

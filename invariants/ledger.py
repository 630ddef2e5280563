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
from slotsim.invariants.holds import MAY_REST, Ids, Part, Pool, Scope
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
        self._enter(pool, (), (), shows_locks=True)
        self._settle()

    @staticmethod
    def can_follow(pool: Pool) -> bool:
        is_plain = pool.rule == "one-owner" and not pool.aliases and pool.references is None
        return is_plain and pool.first_id >= 0

    def locked_by(self, holders: Iterable[str]) -> list[str]:
        return [node for each in (*holders, *self._restless) for node in self._locks.get(each, ())]

    def owners_of(self, ids: IdArray) -> Scope:
        numbers = set(self._owners.take(ids, mode="clip").ravel().tolist())
        nodes = {self._names[number] for number in numbers if number > _FREE}
        return Scope(nodes, {self._names[-number] for number in numbers if number < _FREE})

    def vouches_for(self, pool: Pool) -> bool:
        """Whether a whole pool's ownership, locks and counters are sound."""
        holders = {*self._owned, *self._borrowed, *self._locks}
        return self.follow(pool, Part({*self._cached, *self._lockers}, holders)) is True

    def follow(self, pool: Pool, part: Part) -> bool | Scope:
        """Whether it is sound, or else who must be read too. After False, the ledger is spent."""
        if (pool.first_id, pool.first_id + pool.size) != (self._first_id, self._end_id):
            return False
        left, came = self._free.move_to(pool.free)
        self._left += left
        self._came += [(_FREE, ids) for ids in came]
        nodes, holders, relocked = self._enter(pool, part.nodes, part.holders, part.shows_locks)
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
        self, pool: Pool, nodes: Collection[str], holders: Collection[str], shows_locks: bool
    ) -> tuple[set[str], set[str], set[str]]:
        """Give the nodes and the holders that were read, and the nodes whose lockers changed."""
        owned: dict[str, bytes] = {}
        borrowed: dict[str, bytes] = {}
        for hold in pool.holds:
            if hold.mode != "read" and hold.mode != "write":
                book = owned if hold.mode == "exclusive" else borrowed
                holder = f"{hold.party} {hold.name}"
                book[holder] = book.get(holder, b"") + _bytes_of(hold.ids)
        locks: dict[str, list[str]] = {}
        for lock in pool.locks:
            for holder in lock.holders:
                locks.setdefault(holder, []).append(lock.node)
        present = {*owned, *borrowed, *locks}
        read, relocked = present.union(holders, self._restless), set[str]()
        self._restless = {each for each in present if not each.startswith(MAY_REST)}
        for holder in read:
            self._enter_holder(holder, owned.get(holder, b""), borrowed.get(holder, b""))
            before, now = self._locks.pop(holder, []), locks.get(holder, [])
            if now:
                self._locks[holder] = now
            if before != now:
                relocked.update(before, now)
                self._lockers.update(now)
                self._lockers.subtract(before)
        for node in relocked:
            if not self._lockers[node]:
                del self._lockers[node]
        nodes = [*nodes, *(lock.node for lock in pool.locks)]
        return self._enter_entries(pool, nodes, shows_locks), read, relocked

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

    def _enter_entries(self, pool: Pool, nodes: Collection[str], shows_locks: bool) -> set[str]:
        cached, locked = dict.fromkeys(nodes, b""), dict[str, int]()
        for entry in pool.entries:
            name = entry.name
            cached[name] = cached.get(name, b"") + _bytes_of(entry.ids)
            if entry.locked or (not shows_locks and self._lockers[name]):
                locked[name] = locked.get(name, 0) + len(entry.ids)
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


def _bytes_of(ids: Ids) -> bytes:
    return np.asarray(ids, np.int64).tobytes()


def _exchange(book: dict[str, bytes], name: str, now: bytes) -> tuple[IdArray, IdArray]:
    """The ids that left and those that came. Most often a request has added to its own."""
    before = book.pop(name, b"")
    if now:
        book[name] = now
    if now.startswith(before):
        before, now = b"", now[len(before) :]
    return np.frombuffer(before, np.int64), np.frombuffer(now, np.int64)

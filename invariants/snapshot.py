"""A copy of a pool's ownership, to tell whether the next census has the same.

Most steps leave most pools alone, and to compare two copies takes a fraction of a check.
"""

import numpy as np
from msgspec import Struct

from slotsim.errors import SlotsimError
from slotsim.invariants.holds import Counter, Ids, Mode, Party, Pool

ID_BYTES = 8


class Snapshot(Struct, frozen=True, gc=False):
    """All that the checks of ownership read of a plain pool, except its free list."""

    first_id: int
    size: int
    entries: list[tuple[str, bool, bytes]]
    holds: list[tuple[Party, str, Mode, bool, bytes]]
    locks: list[tuple[str, int, tuple[str, ...]]]
    counters: list[Counter]


def is_plain(pool: Pool) -> bool:
    """Whether a snapshot has all of its ownership."""
    return pool.rule == "one-owner" and not pool.aliases and pool.references is None


def snapshot_of(pool: Pool) -> Snapshot:
    """A census may have views of the engine's arrays, or its very lists, so all ids are copied."""
    entries, holds, locks = [], [], []
    for entry in pool.entries:
        entries.append((entry.name, entry.locked, bytes_of(entry.ids)))
    for hold in pool.holds:
        holds.append((hold.party, hold.name, hold.mode, hold.protected, bytes_of(hold.ids)))
    for lock in pool.locks:
        locks.append((lock.node, lock.count, tuple(lock.holders)))
    return Snapshot(pool.first_id, pool.size, entries, holds, locks, [*pool.counters])


def bytes_of(ids: Ids) -> bytes:
    try:
        return np.asarray(ids, np.int64).tobytes()
    except (TypeError, ValueError):
        raise SlotsimError(
            f"the backend's census has the ids {ids!r:.60}. Give a list of whole numbers."
        ) from None

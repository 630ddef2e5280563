"""The engine's lock counts and reference counts are what the holders imply."""

import numpy as np

from slotsim.errors import SlotsimError
from slotsim.invariants.holds import Pool
from slotsim.invariants.owners import named, stake_of
from slotsim.invariants.partition import count_each
from slotsim.invariants.violation import Violation, joined, slots


def check_locks(pool: Pool) -> list[Violation]:
    for lock in pool.locks:
        if lock.count != len(lock.holders):
            message = (
                f"node {lock.node} has a {pool.name} lock count of {lock.count}, "
                f"but its holders imply {len(lock.holders)}"
            )
            nodes = [one.ids for one in (*pool.entries, *pool.aliases) if one.name == lock.node]
            ids = tuple(sorted(joined(nodes).tolist()))
            note = f"held by {', '.join(lock.holders) or 'nobody'}"
            # One lost unlock shows on every node up to the root, so the first says it all.
            return [Violation("lock", pool.name, ids, message, note)]
    return [] if pool.references is None else _check_references(pool)


def _check_references(pool: Pool) -> list[Violation]:
    counts = np.asarray(pool.references)
    if counts.shape != (pool.size,):
        raise SlotsimError(
            f"the backend's census of {pool.name} needs a reference count for each of its "
            f"{pool.size:,} ids, from id {pool.first_id} on, and has {counts.size:,}."
        )
    holds = [hold for hold in pool.holds if hold.protected]
    implied = count_each(pool, joined([hold.ids for hold in holds]))
    wrong = np.flatnonzero(counts != implied)
    if not len(wrong):
        return []
    ids = tuple((wrong + pool.first_id).tolist())
    message = (
        f"{slots(pool.name, ids[:1], 'has')} a reference count of {counts[wrong[0]]}, "
        f"but its holders imply {implied[wrong[0]]}"
    )
    if len(ids) > 1:
        message += f"; {slots(pool.name, ids[1:], 'differs', 'differ')} too"
    note = f"held by {named(ids[0], [stake_of(hold) for hold in holds]) or 'nobody'}"
    return [Violation("lock", pool.name, ids, message, note)]

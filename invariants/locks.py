"""Lock counts are what the holders imply, and whatever a request borrows, the tree holds."""

import numpy as np

from slotsim.invariants.census import Pool, holder_of
from slotsim.invariants.violation import Violation, joined, slots


def check_locks(pool: Pool) -> list[Violation]:
    for lock in pool.locks:
        if lock.count != len(lock.holders):
            message = (
                f"node {lock.node} has a {pool.name} lock count of {lock.count}, "
                f"but its holders imply {len(lock.holders)}"
            )
            nodes = [
                claim.ids
                for claim in pool.claims
                if claim.party == "tree" and claim.name == lock.node
            ]
            ids = tuple(sorted(joined(nodes).tolist()))
            note = f"held by {', '.join(lock.holders) or 'nobody'}"
            # One lost unlock shows on every node up to the root, so the first says it all.
            return [Violation("lock", pool.name, ids, message, note)]
    return []


def check_borrowing(pool: Pool) -> list[Violation]:
    borrowers = [claim for claim in pool.claims if claim.borrowed and claim.party != "tree"]
    if not borrowers:
        return []
    # The two ends catch every id that is outside the pool, and are never marked.
    cached = np.zeros(pool.first_id + pool.size + 2, dtype=np.bool_)
    cached.put(joined([c.ids for c in pool.claims if c.party == "tree"]) + 1, True, mode="clip")
    cached[0] = cached[-1] = False
    borrowed = joined([claim.ids for claim in borrowers])
    if np.count_nonzero(cached.take(borrowed + 1, mode="clip")) == len(borrowed):
        return []
    found = []
    for claim in borrowers:
        borrowed = joined([claim.ids])
        if ids := tuple(np.unique(borrowed[~cached.take(borrowed + 1, mode="clip")]).tolist()):
            message = (
                f"{holder_of(claim)} borrows {slots(pool.name, ids)}, which the tree does not hold"
            )
            found.append(Violation("lock", pool.name, ids, message))
    return found[:1]

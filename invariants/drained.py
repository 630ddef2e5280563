"""Once every request has ended and every session is closed, nothing is held or locked."""

from slotsim.invariants.census import Pool, holder_of
from slotsim.invariants.violation import Violation, joined, slots


def check_drained(pool: Pool) -> list[Violation]:
    found = []
    holders = [
        claim
        for claim in pool.claims
        # A fork's own holder, such as a reserve, may rightly keep its slots for good.
        if claim.party not in ("free", "tree", "extra") and not claim.borrowed and len(claim.ids)
    ]
    if holders:
        ids = tuple(sorted(joined([claim.ids for claim in holders]).tolist()))
        names = " and ".join(dict.fromkeys(holder_of(claim) for claim in holders))
        message = f"{slots(pool.name, ids, 'is', 'are')} still held by {names} with all work done"
        found.append(Violation("leak", pool.name, ids, message))
    if locks := [lock for lock in pool.locks if lock.count]:
        message = f"node {locks[0].node} still has a {pool.name} lock with all work done"
        note = f"held by {', '.join(locks[0].holders) or 'nobody'}"
        found.append(Violation("lock", pool.name, (), message, note))
    return found

"""Once every request has ended and every session is closed, nothing is held or locked."""

from slotsim.invariants.holds import Pool
from slotsim.invariants.owners import distinct, stake_of
from slotsim.invariants.violation import Violation, slots


def check_drained(pool: Pool) -> list[Violation]:
    found = []
    holders = [
        hold
        for hold in pool.holds
        # An extra holder, such as a fork's reserve, may rightly keep its slots for good.
        if hold.party != "extra" and hold.protected and len(hold.ids)
        # In a one-owner pool, what is shared is held by its entry's lock.
        if hold.mode != "shared" or pool.rule == "refcounted"
    ]
    if holders:
        ids = tuple(distinct(holders).tolist())
        names = " and ".join(dict.fromkeys(stake_of(hold).label for hold in holders))
        message = f"{slots(pool.name, ids, 'is', 'are')} still held by {names} with all work done"
        found.append(Violation("leak", pool.name, ids, message))
    if locks := [lock for lock in pool.locks if lock.count]:
        message = f"node {locks[0].node} still has a {pool.name} lock with all work done"
        note = f"held by {', '.join(locks[0].holders) or 'nobody'}"
        found.append(Violation("lock", pool.name, (), message, note))
    waiting = [hold.name for hold in pool.holds if hold.party == "transfer" and not len(hold.ids)]
    if waiting and not found:
        message = f"transfer {waiting[0]} is still in the engine's books with all work done"
        found.append(Violation("leak", pool.name, (), message))
    return found

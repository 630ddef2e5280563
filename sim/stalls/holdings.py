"""Who has each pool's ids while a request waits."""

from collections import Counter

from slotsim.invariants.holds import Census, Hold, Pool, holder_name
from slotsim.invariants.owners import distinct, keeping, totals
from slotsim.sim.stalls.records import Holdings, Share


def holdings_of(census: Census) -> tuple[Holdings, ...]:
    """The pool with the least to spare comes first."""
    pools = map(_holdings, census.pools)
    return tuple(sorted(pools, key=lambda pool: (pool.free + pool.evictable) / (pool.size or 1)))


def _holdings(pool: Pool) -> Holdings:
    free, evictable, _ = totals(pool)
    by_holder: dict[str, list[Hold]] = {}
    held: Counter[str] = Counter()
    for hold in keeping(pool):
        by_holder.setdefault(holder_name(hold.party, hold.name), []).append(hold)
    for holder, holds in by_holder.items():
        held[f"held by {holder}"] = len(distinct(holds))
    lockers = {lock.node: " and ".join(dict.fromkeys(lock.holders)) for lock in pool.locks}
    for entry in pool.entries if pool.rule == "one-owner" else ():
        if entry.locked:
            by = lockers.get(entry.name)
            held[f"cached and locked{f' by {by}' if by else ''}"] += len(entry.ids)
            evictable -= len(entry.ids)
    return Holdings(
        pool=pool.name,
        size=pool.size,
        free=free,
        evictable=evictable,
        held=tuple(Share(holder=name, count=count) for name, count in held.most_common() if count),
        tokens_per_id=max((counter.unit for counter in pool.counters), default=1),
    )

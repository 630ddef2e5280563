"""Who has each pool's ids while a request waits."""

import re
from collections import Counter
from collections.abc import Iterable

from slotsim.invariants.holds import Census, Hold, Pool, holder_name
from slotsim.invariants.owners import distinct, keeping, totals
from slotsim.sim.stalls.records import Holdings, Share, Test


def holdings_of(census: Census) -> list[Holdings]:
    return [_holdings(pool) for pool in census.pools]


def awaited_first(pools: Iterable[Holdings], tests: Iterable[Test]) -> tuple[Holdings, ...]:
    """First those whose free total is among the tests' numbers, and then the fullest."""
    texts = (text for test in tests for text in (test.numbers, *test.terms))
    numbers = {int(each) for text in texts for each in re.findall(r"\b\d+\b", text)}

    def distance(pool: Holdings) -> tuple[bool, float]:
        spare = (pool.free + pool.evictable) / (pool.size or 1)
        return pool.free * pool.tokens_per_id not in numbers, spare

    return tuple(sorted(pools, key=distance))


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
    tokens_per_id = max((counter.unit for counter in pool.counters), default=1)
    for counter in pool.counters:
        if counter.counts == "locked" and counter.between:  # The entries cannot say which.
            held["cached and locked"] += counter.value // tokens_per_id
            evictable -= counter.value // tokens_per_id
    return Holdings(
        pool=pool.name,
        size=pool.size,
        free=free,
        evictable=evictable,
        held=tuple(Share(holder=name, count=count) for name, count in held.most_common() if count),
        tokens_per_id=tokens_per_id,
    )

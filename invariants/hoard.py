"""No holder keeps more ids than it can use, and the slack that the engine's design allows it.

Every id of a hoard has one owner and goes back when its request ends, so no other check sees it.
"""

from slotsim.invariants.holds import Hold, Need, Pool, holder_name
from slotsim.invariants.violation import Violation, joined, slots

_IN_USE = ("exclusive", "shared")


def check_hoard(pool: Pool) -> list[Violation]:
    counts: dict[tuple[str, str, int], int] = {}
    for hold in pool.holds:
        if hold.mode in _IN_USE:
            key = hold.party, hold.name, hold.cache_group
            counts[key] = counts.get(key, 0) + len(hold.ids)
    for need in pool.needs:
        if counts.get((need.party, need.name, need.cache_group), 0) > need.usable + need.slack:
            # One missing free makes a hoard of every long request, so the first says it all.
            return [_describe(pool, need)]
    return []


def _describe(pool: Pool, need: Need) -> Violation:
    held = joined([hold.ids for hold in pool.holds if _is_under(hold, need)]).tolist()
    idle = held[: len(held) - need.usable] if need.spent_first else held[need.usable :]
    ids, holder = tuple(sorted(idle)), holder_name(need.party, need.name)
    message = f"{holder} goes on holding {slots(pool.name, ids)}, which it cannot use"
    note = (
        f"{len(held):,} held = {need.usable:,} for {need.use} + {need.slack:,} of slack "
        f"+ {len(idle) - need.slack:,} too many"
    )
    requests = (need.name,) if need.party == "request" else ()
    return Violation("hoard", pool.name, ids, message, note, requests)


def _is_under(hold: Hold, need: Need) -> bool:
    return hold.mode in _IN_USE and (hold.party, hold.name, hold.cache_group) == (
        need.party,
        need.name,
        need.cache_group,
    )

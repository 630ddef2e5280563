"""The engine's own totals agree with the census."""

from slotsim.invariants.census import Pool
from slotsim.invariants.violation import Violation


def check_counters(pool: Pool) -> list[Violation]:
    if not pool.counters:
        return []
    totals = {"free": 0, "tree": 0, "locked": 0, "session": 0}
    for claim in pool.claims:
        if claim.party in totals and not claim.borrowed:
            totals[claim.party] += len(claim.ids)
            if claim.locked:
                totals["locked"] += len(claim.ids)
    totals["unlocked"] = totals["tree"] - totals["locked"]
    return [
        Violation(
            "counter",
            pool.name,
            (),
            f"the engine's {pool.name} total {counter.name} is {counter.value:,}, "
            f"but the census counts {totals[counter.counts] * counter.unit:,}",
        )
        for counter in pool.counters
        if counter.value != totals[counter.counts] * counter.unit
    ]

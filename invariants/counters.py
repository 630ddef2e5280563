"""The engine's own totals agree with the census."""

from collections.abc import Mapping

import numpy as np

from slotsim.invariants.holds import Pool
from slotsim.invariants.owners import distinct, keeping
from slotsim.invariants.violation import Violation


def check_counters(pool: Pool, totals: Mapping[str, int] | None = None) -> list[Violation]:
    """`totals` take the place of counting, for a part of a census."""
    found = []
    for counter in pool.counters:
        if counter.between:
            least, most = counter.between
        else:
            count = counted(pool, counter.counts) if totals is None else totals[counter.counts]
            least = most = count * counter.unit
        if not least <= counter.value <= most:
            right = f"{least:,}" if least == most else f"from {least:,} to {most:,}"
            message = (
                f"the engine's {pool.name} total {counter.name} is {counter.value:,}, "
                f"but the census counts {right}"
            )
            found.append(Violation("counter", pool.name, (), message))
    return found


def counted(pool: Pool, what: str) -> int:
    if what == "free":
        return len(pool.free)
    if what == "session":
        held = [hold for hold in keeping(pool) if hold.party == "session"]
        return len(distinct(held)) if pool.rule == "refcounted" else sum(len(h.ids) for h in held)
    locked = unlocked = 0
    if pool.rule == "refcounted":
        cached = distinct(pool.entries)
        locked = int(np.count_nonzero(np.isin(cached, distinct(keeping(pool)))))
        unlocked = len(cached) - locked
    else:
        for entry in pool.entries:
            if entry.locked:
                locked += len(entry.ids)
            else:
                unlocked += len(entry.ids)
    return {"locked": locked, "unlocked": unlocked, "tree": locked + unlocked}[what]

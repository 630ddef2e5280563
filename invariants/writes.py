"""A write from another server lands only in ids that its own request holds.

Each server's partition is sound when this fails, since the ids are simply free or another's.
"""

from collections.abc import Mapping

import numpy as np

from slotsim.invariants.holds import Ids
from slotsim.invariants.violation import Violation, slots


def check_write(
    request: str, written: Mapping[str, Ids], held: Mapping[str, Ids], *, outlasted_ms: float | None
) -> list[Violation]:
    """Both mappings are by pool, and the write is yet to land.

    `outlasted_ms` is the engine's hold on an ended request's ids, if it was kept to its end.
    """
    for pool, ids in written.items():
        stray = tuple(sorted(set(ids).difference(np.asarray(held.get(pool, ())).tolist())))
        if not stray:
            continue
        what = f"a write for request {request} will land in {slots(pool, stray)}"
        if outlasted_ms is None:
            message = f"{what}, which it does not hold"
            return [
                Violation(
                    "double-owner", pool, stray, message, "nothing cancels a write", (request,)
                )
            ]
        message = f"{what}, freed when a hold of {outlasted_ms / 1000:g} s ran out"
        note = "the engine accepts this, so that a dead peer cannot keep its memory for good"
        return [Violation("risk", pool, stray, message, note, (request,))]
    return []

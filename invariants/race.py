"""`race`: two accesses to one slot or table entry, of which one writes, and which nothing orders.

The backend's lanes know what is ordered. This says which accesses collide, and puts that in words.
"""

import numpy as np
from numpy.typing import NDArray

from slotsim.invariants.accesses import Access, Race, Side, Space
from slotsim.invariants.step import Site
from slotsim.invariants.violation import Violation, ranges, slots
from slotsim.scenarios.latencies import Lane


def shared_ids(first: Access, second: Access) -> NDArray[np.int64]:
    """The ids that both touch, less those on whose contents they agree."""
    ours, theirs = (np.asarray(each.ids, dtype=np.int64) for each in (first, second))
    if first.contents is None or second.contents is None:
        return ours[np.isin(ours, theirs)]
    ids, here, there = np.intersect1d(ours, theirs, return_indices=True)
    differing: NDArray[np.int64] = ids[
        np.asarray(first.contents)[here] != np.asarray(second.contents)[there]
    ]
    return differing


def lanes_of(first: Lane | None, second: Lane | None) -> set[Lane]:
    """Whose race it is, for `[sim] races`. Nearly all have a forward, so the other side decides."""
    return {lane for lane in (first, second) if lane not in (None, "forward")} or {"forward"}


def describe_race(
    space: Space,
    shared: NDArray[np.int64],
    earlier: Side,
    later: Side,
    last_wait: Site | None,
    *,
    misses_implicit_waits: bool = False,
) -> Violation:
    ids = tuple(np.unique(shared // space.unit).tolist())
    what = slots(space.pool, ids)
    if space.table and space.pool == "req":
        what = f"{'row' if len(ids) == 1 else 'rows'} {ranges(ids)} of {space.table}"
        if space.unit > 1 and len(ids) == 1:
            first, last = (int(each) % space.unit for each in (shared.min(), shared.max()))
            what += f" at position {first}" + f" to {last}" * (last > first)
    elif space.table:
        what = f"{space.table} for {what}"
    pronoun = "it" if space.table or len(ids) == 1 else "them"
    meanwhile = f"{earlier.by} may still {earlier.action} {pronoun}"
    message = f"{later.by} {later.action}s {what} while {meanwhile}"
    waiter = later.stream_in_words or later.by
    awaited = earlier.stream_in_words or earlier.by
    missing = f"{waiter} must wait for {awaited}, at a point between the two"
    is_on_device = earlier.stream is not None and earlier.lane not in ("store", "wire")
    race = Race(
        earlier=earlier,
        later=later,
        missing=missing,
        last_wait=last_wait,
        needs_sync_check=misses_implicit_waits and is_on_device,
    )
    return Violation("race", space.pool, ids, message, race=race)

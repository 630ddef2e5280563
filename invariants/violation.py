"""What an invariant returns, and the words that they share."""

from array import array
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from slotsim.invariants.accesses import Race
from slotsim.invariants.holds import Ids
from slotsim.invariants.step import Crash
from slotsim.scenarios.scenario import Kind


class Violation(Struct, frozen=True):
    """What is wrong. The runner adds when, and blame adds who."""

    kind: Kind
    pool: str | None
    ids: tuple[int, ...]
    message: str
    note: str = ""
    """The sum or the comparison that shows it."""
    requests: tuple[str, ...] = ()
    """Who is affected, where that is not simply the step's requests."""
    race: Race | None = None
    crash: Crash | None = None
    """What the engine raised, where that was in a census and not in the step."""


_NO_IDS = np.empty(0, dtype=np.int64)


def joined(parts: Sequence[Ids]) -> NDArray[np.int64]:
    """A new array of all the ids."""
    for part in parts:
        if type(part) is not array or part.typecode != "q":
            return np.concatenate([_NO_IDS, *parts], dtype=np.int64, casting="unsafe")
    # For a few short parts, numpy's look at each one costs more than the copy.
    return np.frombuffer(bytearray().join(parts), np.int64)  # type: ignore[arg-type]


def slots(pool: str, ids: Sequence[int], singular: str = "", plural: str = "") -> str:
    """Such as "mamba slot 7 has" or "kv slots 1-4, 9 have"."""
    if len(ids) == 1:
        return f"{pool} slot {ids[0]} {singular}".rstrip()
    return f"{pool} slots {ranges(ids)} {plural}".rstrip()


def ranges(ids: Sequence[int], limit: int = 6) -> str:
    """Sorted ids, with runs closed up and a long list cut short."""
    runs: list[list[int]] = []
    for slot_id in ids:
        if runs and slot_id == runs[-1][1] + 1 and runs[-1][0] >= 0:
            runs[-1][1] = slot_id
        elif len(runs) == limit:
            return f"{_listed(runs)}, ... ({len(ids):,} in all)"
        else:
            runs.append([slot_id, slot_id])
    return _listed(runs)


def _listed(runs: list[list[int]]) -> str:
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)

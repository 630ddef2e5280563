"""The first release's census of claims, for the backends that were written against it.

`holds.py` has today's records. A backend's census is converted to them once, where it is taken.
"""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from slotsim.errors import SlotsimError
from slotsim.invariants import holds
from slotsim.invariants.holds import Census, Contents, Counter, Ids, Lock, Prefix
from slotsim.invariants.violation import joined

__all__ = [
    "Census",
    "Claim",
    "Contents",
    "Counter",
    "Ids",
    "Lock",
    "Party",
    "Pool",
    "Prefix",
    "as_holds",
    "holder_of",
]

Party = Literal["free", "tree", "request", "session", "group", "deferred", "extra"]


class Claim(Struct, frozen=True, gc=False):
    party: Party
    name: str
    ids: Ids
    borrowed: bool = False
    locked: bool = False


class Pool(Struct, frozen=True, gc=False):
    name: str
    size: int
    claims: Sequence[Claim]
    locks: Sequence[Lock] = ()
    counters: Sequence[Counter] = ()
    contents: Contents | None = None
    first_id: int = 1


def holder_of(claim: Claim) -> str:
    return holds.holder_name(claim.party, claim.name)


def as_holds(census: object) -> Census:
    """What a backend's `census()` gave, in today's records."""
    if not isinstance(census, Census):
        raise SlotsimError(f"the backend's census() gave {census!r:.80}, not a Census.")
    for pool in census.pools:
        if not isinstance(pool, holds.Pool):
            return Census([_converted(each) for each in census.pools], census.prefixes)
    return census


def _converted(pool: object) -> holds.Pool:
    if isinstance(pool, holds.Pool):
        return pool
    if not isinstance(pool, Pool):
        raise SlotsimError(f"the backend's census has {pool!r:.80}, which is not a Pool.")
    free, entries, aliases, held = [], [], [], []
    for claim in pool.claims:
        mode: holds.Mode = "shared" if claim.borrowed else "exclusive"
        if claim.party == "tree" and claim.borrowed:
            aliases.append(holds.Entry(claim.name, claim.ids))
        elif claim.party == "tree":
            entries.append(holds.Entry(claim.name, claim.ids, claim.locked))
        elif claim.party != "free":
            held.append(holds.Hold(claim.party, claim.name, claim.ids, mode))
        elif claim.borrowed:
            held.append(holds.Hold("extra", holder_of(claim), claim.ids, mode))
        else:
            free.append(claim.ids)
    return holds.Pool(
        pool.name,
        pool.size,
        free[0] if len(free) == 1 else joined(free),
        entries,
        held,
        pool.locks,
        pool.counters,
        pool.contents,
        first_id=pool.first_id,
        aliases=aliases,
        naming_order=[holder_of(claim) for claim in pool.claims if not claim.borrowed],
    )

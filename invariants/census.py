"""The census: raw claims, read afresh from an engine's structures after a step.

Nothing here is derived or deduplicated. The invariants work out free, tree and live themselves.
A census is checked before the next step, so its arrays may be views of the engine's own.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Ids = Sequence[int] | NDArray[np.int64]
"""Slot ids, duplicates and all. An `array("q")` or an int64 array is the quickest to check."""

Party = Literal["free", "tree", "request", "session", "group", "deferred", "extra"]
"""`group` is an alloc group, `deferred` a queued free, and `extra` a holder that a fork adds."""


class Claim(Struct, frozen=True, gc=False):
    """One holder's claim to some ids of a pool."""

    party: Party
    name: str
    """The request, session or node. Free lists and groups need none."""
    ids: Ids
    borrowed: bool = False
    """The holder uses these ids but another owns them. A request borrows only from the tree."""
    locked: bool = False
    """For the tree: the node's lock on this pool is held, so the ids are not evictable."""


class Lock(Struct, frozen=True, gc=False):
    """A node's lock count, beside those who should account for it. Leave out 0 with no holder."""

    node: str
    count: int
    holders: tuple[str, ...]
    """One entry, such as "request a", for each count that a holder implies."""


class Counter(Struct, frozen=True, gc=False):
    """One of the engine's own totals, and which owning claims it is meant to count."""

    name: str
    value: int
    counts: Literal["free", "tree", "locked", "unlocked", "session"]
    unit: int = 1
    """What one id adds to it: the page size, for a total in tokens."""


class Prefix(Struct, frozen=True, gc=False):
    """A tree node's place: its own tokens, which follow those of its parent."""

    name: str
    parent: int
    """An earlier index in `Census.prefixes`, or -1 under the root."""
    tokens: tuple[int, ...]


class Contents(Struct, frozen=True, gc=False):
    """The hashes found in the storage of a pool's cached slots."""

    spans: Sequence[tuple[int, int]]
    """Pairs of an index in `Census.prefixes` and how many of its last positions are stored.

    That is 1 for a state, and one per token for keys and values.
    """
    ids: Ids
    """The pool id that each hash was read from. A page repeats once for each of its tokens."""
    hashes: NDArray[np.int64]
    """All the spans' hashes, in order."""


class Pool(Struct, frozen=True, gc=False):
    """Everything claimed in one pool. With pages, an id is a page."""

    name: str
    """`kv`, `mamba`, `swa`, `req` or `checkpoint`."""
    size: int
    claims: Sequence[Claim]
    locks: Sequence[Lock] = ()
    counters: Sequence[Counter] = ()
    contents: Contents | None = None
    first_id: int = 1
    """Ids run from here for `size`. Below it is the dummy write target."""


class Census(Struct, frozen=True, gc=False):
    pools: Sequence[Pool]
    prefixes: Sequence[Prefix] = ()


def holder_of(claim: Claim) -> str:
    """A claim's holder, as reports name it."""
    label = _LABELS.get(claim.party, claim.party)
    return f"{label} {claim.name}".strip()


_LABELS = {"group": "alloc group", "deferred": "deferred free", "extra": ""}

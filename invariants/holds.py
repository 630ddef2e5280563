"""The census: who holds which ids of each pool, and how, read afresh from an engine after a step.

Nothing here is derived or deduplicated. The invariants work out free, tree and live themselves.
A census is checked before the next step, so its arrays may be views of the engine's own.

Here two requests share cached block 1, and cached block 2 waits on the free list:

>>> blocks = Pool(
...     "blocks",
...     size=3,
...     free=[3, 2],
...     entries=[Entry("h1", [1]), Entry("h2", [2])],
...     holds=[Hold("request", "a", [1], "shared"), Hold("request", "b", [1], "shared")],
...     rule="refcounted",
...     references=[2, 0, 0],
... )
>>> census = Census([blocks])
"""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

if TYPE_CHECKING:
    from slotsim.invariants.violation import Violation

Ids = Sequence[int] | NDArray[np.int64]
"""Slot ids, duplicates and all. An `array("q")` or an int64 array is the quickest to check."""

Party = Literal["request", "session", "group", "deferred", "transfer", "extra"]
"""`group` is an alloc group, `deferred` a queued free, and `extra` may keep its ids for good."""

Mode = Literal["exclusive", "shared", "pin", "read", "write"]
"""How ids are held.

exclusive    No other holder may use them, though one may pin or transfer them.
shared       Others may use them too.
pin          They are kept from eviction or reuse, but not used.
read, write  A transfer in flight reads or fills them.
"""

Rule = Literal["one-owner", "refcounted"]
"""What makes a pool sound.

one-owner   As in SGLang. Each id belongs to one of the free list, an entry and an exclusive hold.
            What is shared or pinned must be an entry's. A transfer owns nothing, so one that has
            drawn ids for itself also needs an exclusive hold.
refcounted  As in vLLM. Each hold is a reference, and an id is on the free list exactly when it
            has none. Entries own nothing, so a cached id may be free or held.
"""

Tier = Literal["device", "host"]
Counted = Literal["free", "tree", "locked", "unlocked", "session"]


class Hold(Struct, frozen=True, gc=False):
    """One holder's hold on some ids of a pool."""

    party: Party
    name: str
    """The request, session or transfer. An alloc group needs none."""
    ids: Ids
    """A transfer may have none. It must still have ended once all work is done."""
    mode: Mode = "exclusive"
    cache_group: int = 0
    """Where groups of layers share one pool: whose contents the ids have. An id serves only one."""
    protected: bool = True
    """False for a transfer that took no reference or lock. Its ids may be free or another's."""


class Entry(Struct, frozen=True, gc=False):
    """The ids under one node of a tree, or one key of a block cache."""

    name: str
    ids: Ids
    locked: bool = False
    """In a one-owner pool: the entry's lock is held, so the ids are not evictable."""


class Lock(Struct, frozen=True, gc=False):
    """A node's lock count, beside those who should account for it. Leave out 0 with no holder."""

    node: str
    count: int
    holders: tuple[str, ...]
    """One entry, such as "request a", for each count that a holder implies."""


class Counter(Struct, frozen=True, gc=False):
    """One of the engine's own totals, and which ids it is meant to count."""

    name: str
    value: int
    counts: Counted
    """`free` is the whole free list. In a refcounted pool, a cached id is `locked` while held."""
    unit: int = 1
    """What one id adds to it: the page size, for a total in tokens."""
    between: tuple[int, int] | None = None
    """Where the census cannot count those ids: the least and the most that the total may be."""


class Need(Struct, frozen=True, gc=False):
    """How many ids of a pool one holder may have, in its exclusive and shared holds together."""

    party: Party
    name: str
    usable: int
    """The ids that it can still read or fill."""
    slack: int
    """How many more the engine's design lets it keep, as when it frees only at intervals."""
    use: str
    """What the usable ones are for, such as `its window`."""
    spent_first: bool = False
    """Its holds list the ids that it no longer needs first, as those behind a window are."""
    cache_group: int = 0


class Prefix(Struct, frozen=True, gc=False):
    """A tree node's place: its own tokens, which follow those of its parent."""

    name: str
    parent: int
    """An earlier index in `Census.prefixes`, or -1 under the root."""
    tokens: tuple[int, ...]


class Contents(Struct, frozen=True, gc=False):
    """The hashes in the storage of a pool's cached slots. Those being written are not compared."""

    spans: Sequence[tuple[int, int]]
    """Pairs of an index in `Census.prefixes` and how many of its last positions are stored.

    That is 1 for a state, and one per token for keys and values.
    """
    ids: Ids
    """The pool id that each hash was read from. A page repeats once for each of its tokens."""
    hashes: NDArray[np.int64]
    """All the spans' hashes, in order."""


class Misread(Struct, frozen=True, gc=False):
    """A forward has read a hash from a slot, and it was not the one that it needed."""

    request: str
    slot_id: int
    depth: int
    """After how many of the request's tokens it needed the hash."""
    stored: int


class Pool(Struct, frozen=True, gc=False):
    """One pool's ids. With pages, an id is a page."""

    name: str
    """Any word that no other pool of the census has, such as `kv`, `host-kv` or `blocks`."""
    size: int
    free: Ids
    """The ids that the allocator may hand out."""
    entries: Sequence[Entry] = ()
    holds: Sequence[Hold] = ()
    locks: Sequence[Lock] = ()
    counters: Sequence[Counter] = ()
    contents: Contents | None = None
    rule: Rule = "one-owner"
    references: Ids | None = None
    """The engine's own reference count for each id in turn. It must equal the id's holds."""
    tier: Tier = "device"
    first_id: int = 1
    """Ids run from here for `size`. Below it is the dummy write target, if the pool has one."""
    aliases: Sequence[Entry] = ()
    """In a one-owner pool: entries that only name ids which another party owns."""
    naming_order: Sequence[str] = ("free", "group", "deferred", "tree")
    """The parties or holders that a message names first, where an id has several."""
    needs: Sequence[Need] = ()
    """A holder that has none here may hold any number of ids."""
    reported: "Sequence[Violation]" = ()
    """What a comparison that only this engine's adapter can make has found."""
    misreads: Sequence[Misread] = ()
    """From a stand-in model that compares what it reads, in slots that need not be cached."""


MAY_REST = ("request ", "session ")
"""The holders that a part of a census may leave out."""


class Scope(Struct, frozen=True, gc=False):
    """What a part of a census must cover. One that is named here and missing there is gone."""

    nodes: Collection[str]
    holders: Collection[str]
    """Such as "request a" and "session s"."""

    def names_of(self, party: Party) -> set[str]:
        return {each[len(party) + 1 :] for each in self.holders if each.startswith(f"{party} ")}


class Part(Struct, frozen=True, gc=False):
    """What a census covers besides its scope, where it leaves out other nodes and holders.

    Free lists and counters are whole, as are a refcounted pool's holds. A node comes with its
    ancestors, and a `Lock` has the node's whole count beside the holders that were read.
    """

    nodes: Collection[str]
    holders: Collection[str]
    """Those at work. The next scope names them, since they may be gone by then."""
    shows_locks: bool = True
    """False where the counts of locks are only what the holders that were read imply."""


class Census(Struct, frozen=True, gc=False):
    pools: Sequence[Pool]
    prefixes: Sequence[Prefix] = ()
    part: Part | None = None


def holder_name(party: str, name: str) -> str:
    """A holder, as reports name it."""
    return f"{_LABELS.get(party, party)} {name}".strip()


_LABELS = {"group": "alloc group", "deferred": "deferred free", "extra": ""}

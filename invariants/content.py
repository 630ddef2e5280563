"""Every cached state, key and value is the right one for the tokens that lead to its node."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from slotsim.errors import SlotsimError
from slotsim.invariants.holds import Contents, Pool, Prefix
from slotsim.invariants.violation import Violation, joined, slots
from slotsim.tokens import running_hashes

_Key = tuple[int, int, tuple[int, ...]]
"""A node's depth, the hash above it and its tokens: all that its own hashes depend on."""


class RightHashes:
    """What each node's slots must hold. It remembers its arithmetic, never the engine's data."""

    def __init__(self) -> None:
        self._prefixes: Sequence[Prefix] = ()
        self._by_key: dict[_Key, NDArray[np.int64]] = {}
        self._by_pool: dict[str, tuple[Sequence[tuple[int, int]], bytes]] = {}
        self.of_node: list[NDArray[np.int64]] = []
        self.depths: list[int] = []
        self._seeds: list[int] = []

    def update(self, prefixes: Sequence[Prefix]) -> None:
        if prefixes == self._prefixes:
            return
        known = self._by_key
        # A block cache's prefixes are only ever added to.
        if prefixes[: len(self._prefixes)] != self._prefixes:
            self._by_key, self.of_node, self.depths, self._seeds = {}, [], [], []
        self._prefixes, self._by_pool = prefixes[:], {}
        for prefix in prefixes[len(self.of_node) :]:
            start = self.depths[prefix.parent] if prefix.parent >= 0 else 0
            seed = self._seeds[prefix.parent] if prefix.parent >= 0 else 0
            key = (start, seed, prefix.tokens)
            hashes = known.get(key)
            if hashes is None:
                hashes = running_hashes(prefix.tokens, start=start, seed=seed)
            self._by_key[key] = hashes
            self.of_node.append(hashes)
            self.depths.append(start + len(hashes))
            self._seeds.append(hashes.item(-1) if len(hashes) else seed)

    def of_spans(self, pool: str, spans: Sequence[tuple[int, int]]) -> bytes:
        cached = self._by_pool.get(pool)
        if cached is None or cached[0] != spans:
            right = joined([self.of_node[node][-count:] for node, count in spans if count])
            cached = self._by_pool[pool] = (spans[:], right.tobytes())
        return cached[1]


def check_contents(
    pool: Pool, prefixes: Sequence[Prefix], right: RightHashes, identify: Callable[[int], str]
) -> list[Violation]:
    """`identify` says whose hash a wrong one is, if it is anyone's."""
    contents = pool.contents
    if contents is None or contents.hashes.tobytes() == right.of_spans(pool.name, contents.spans):
        return []
    unfilled = joined([hold.ids for hold in pool.holds if hold.mode == "write"])
    return _diagnose(pool.name, contents, unfilled, prefixes, right, identify)


def check_reads(pool: Pool, identify: Callable[[int], str]) -> list[Violation]:
    found = []
    for read in pool.misreads[:1]:
        ids, problem = (read.slot_id,), f"it holds {identify(read.stored)}"
        if read.slot_id < pool.first_id:
            problem = "that is the placeholder for a slot that was freed or never drawn"
        message = (
            f"request {read.request} reads {slots(pool.name, ids)} for its hash of depth "
            f"{read.depth}, but {problem}"
        )
        found.append(Violation("content", pool.name, ids, message, requests=(read.request,)))
    return found


def _diagnose(
    pool: str,
    contents: Contents,
    unfilled: NDArray[np.int64],
    prefixes: Sequence[Prefix],
    right: RightHashes,
    identify: Callable[[int], str],
) -> list[Violation]:
    if not sum(count for _, count in contents.spans) == len(contents.hashes) == len(contents.ids):
        raise SlotsimError(f"the backend's census of {pool} has not one hash for each position.")
    offset, filled = 0, ~np.isin(joined([contents.ids]), unfilled)
    for node, count in contents.spans:
        name, depth = prefixes[node].name, right.depths[node]
        if count > len(right.of_node[node]):
            message = (
                f"node {name} has {pool} slots for {count} of {len(right.of_node[node])} tokens"
            )
            return [Violation("content", pool, (), message)]
        stored = contents.hashes[offset : offset + count]
        differs = stored != right.of_node[node][len(right.of_node[node]) - count :]
        wrong = np.flatnonzero(differs & filled[offset : offset + count])
        if len(wrong):
            ids = tuple(np.unique(np.asarray(contents.ids)[offset + wrong]).tolist())
            message = (
                f"{slots(pool, ids)} of node {name} should hold the state of depth "
                f"{depth - count + int(wrong[0]) + 1}, but {'holds' if len(ids) == 1 else 'hold'} "
                f"{identify(int(stored[wrong[0]]))}"
            )
            return [Violation("content", pool, ids, message)]
        offset += count
    return []

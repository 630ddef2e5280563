"""What each key of a cache promises. A key is a hash of tokens, and four bytes of group."""

from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from slotsim.backend.vllm.worker.memory import Group, Memory
from slotsim.invariants.holds import Contents, Prefix


class Promise(NamedTuple):
    name: str
    group: Group
    depth: int
    """How many tokens the hash covers."""
    spans: tuple[tuple[int, int], ...]
    """The positions that its block must hold, as in `Contents`."""
    cell_count: int


class Keys:
    """A hash is known by the first request that had it, whether or not that one was cached."""

    def __init__(self, groups: Sequence[Group], unit_tokens: int) -> None:
        self.prefixes: list[Prefix] = []
        self._groups, self._unit = groups, unit_tokens
        self._unread: list[tuple[Any, int]] = []
        """The requests that may have new hashes, each with how many of them have been read."""
        self._nodes: dict[bytes, int] = {}
        self._depths: list[int] = []
        self._promises: dict[bytes, Promise] = {}

    def see(self, request: Any) -> None:
        self._unread.append((request, 0))

    def promise_of(self, key: bytes) -> Promise | None:
        if (promise := self._promises.get(key)) is not None:
            return promise
        hashed, number = bytes(key[:-4]), int.from_bytes(key[-4:])
        if hashed not in self._nodes:
            self._read_requests()
        if hashed not in self._nodes or number >= len(self._groups):
            return None
        node, group = self._nodes[hashed], self._groups[number]
        depth = self._depths[node]
        name = self.prefixes[node].name + f" in group {number}" * (len(self._groups) > 1)
        count = 1 if group.has_states else (depth - 1) % group.block_tokens + 1
        promise = self._promises[key] = Promise(name, group, depth, self.spans(node, count), count)
        return promise

    def spans(self, node: int, count: int) -> tuple[tuple[int, int], ...]:
        """The last positions up to a node's depth."""
        spans = []
        while count > 0:
            spans.append((node, min(count, self._unit)))
            node, count = self.prefixes[node].parent, count - self._unit
        return tuple(reversed(spans))

    def _read_requests(self) -> None:
        unread, self._unread = self._unread, []
        for request, count in unread:
            hashes = request.block_hashes
            for index in range(count, len(hashes)):
                if hashes[index] not in self._nodes:
                    self._add(request, index)
            if not request.is_finished():
                self._unread.append((request, len(hashes)))

    def _add(self, request: Any, index: int) -> None:
        hashes, depth = request.block_hashes, (index + 1) * self._unit
        tokens = tuple(map(int, request.all_token_ids[depth - self._unit : depth]))
        parent = self._nodes[hashes[index - 1]] if index else -1
        self._nodes[hashes[index]] = len(self.prefixes)
        self._depths.append(depth)
        self.prefixes.append(Prefix(f"{request.request_id}:{depth}", parent, tokens))


class Stored:
    """Gathers what a tier's cached blocks hold, for the check of contents."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._spans: list[tuple[int, int]] = []
        self._ids: list[int] = []
        self._hashes = array("q")

    def add(self, promise: Promise, slot_id: int, block: int) -> None:
        """`block` is the place in memory, which on a host with chunks is not the slot's id."""
        count = promise.cell_count
        owner, cells = self._memory[block]
        if owner != promise.group.number or len(cells) != count:
            cells = self._memory.read(block, promise.group.number, count)
        self._spans += promise.spans
        self._ids += (slot_id,) * count
        self._hashes.extend(cells)

    def contents(self) -> Contents:
        return Contents(self._spans, self._ids, np.frombuffer(self._hashes, np.int64))

"""The keys that a part of a census reads: those of blocks with a new key or new contents."""

import itertools
import operator
from collections.abc import Collection
from typing import Any

from slotsim.backend.vllm.worker.memory import Memory


class TouchedKeys:
    def __init__(self, pool: Any, memory: Memory) -> None:
        self._pool, self._memory = pool, memory
        # Before 0.34 the public name is a property, which takes several times as long.
        field = "_block_hash" if hasattr(pool.blocks[0], "_block_hash") else "block_hash"
        self._hash_of = operator.attrgetter(field)
        self._hashes: list[bytes | None] = [None] * len(pool.blocks)
        self._keys: dict[bytes | None, None] = {}
        self._blocks: set[int] = set()

    def take(self, moving: Collection[int], *, keep: bool) -> list[bytes]:
        """The keys that the touched blocks have or had. With `keep`, they stay touched. So do the
        blocks that a transfer is `moving`, until it has ended."""
        pool, keys = self._pool, self._keys
        before, self._hashes = self._hashes, list(map(self._hash_of, pool.blocks))
        differs = () if before == self._hashes else map(operator.ne, before, self._hashes)
        rekeyed = list(itertools.compress(itertools.count(), differs))
        keys |= dict.fromkeys(before[block] for block in rekeyed)
        self._blocks.update(moving, rekeyed, self._memory.take_written())
        for block in sorted(self._blocks):
            if 0 <= block < len(pool.blocks):
                keys[self._hashes[block]] = None
                keys |= dict.fromkeys(pool.cached_block_hashes_by_block.get(block, ()))
        if not keep:
            self._keys, self._blocks = {}, set(moving)
        return [key for key in keys if key and key in pool.cached_block_hash_to_block._cache]

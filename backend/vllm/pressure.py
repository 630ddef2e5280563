"""The injected `evict`. In vLLM, an eviction is a side effect of drawing a cached, free block."""

from collections.abc import Sequence
from typing import Any

from slotsim.backend.vllm.census.blocks import free_ids
from slotsim.backend.vllm.worker.memory import Group


def evict(pool: Any, groups: Sequence[Group], kind: str, count: int) -> bool:
    """Whether anything was cached. `count` is in states for `mamba`, and else in tokens."""
    wanted = {
        group.number
        for group in groups
        if kind == "kv" or (group.has_states if kind == "mamba" else group.window)
    }
    free = [pool.blocks[block] for block in free_ids(pool)]
    cached = [b for b in free if b.block_hash and int.from_bytes(b.block_hash[-4:]) in wanted]
    victims = cached[: count if kind == "mamba" else -(-count // groups[0].block_tokens)]
    if not victims:
        return False
    if kind == "kv":  # As a request would that came, took so many blocks, and left.
        last = next(at for at, block in enumerate(free) if block is victims[-1])
        pool.free_blocks(pool.get_new_blocks(last + 1)[::-1])
    else:
        pool.evict_blocks({block.block_id for block in victims})
    return True

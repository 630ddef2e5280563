"""Read one `BlockPool`: the device's, or that of the simple connector's host cache."""

import itertools
import struct
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from slotsim.backend.vllm.census.keys import Keys, Stored
from slotsim.backend.vllm.census.touched import TouchedKeys
from slotsim.backend.vllm.worker.memory import Memory
from slotsim.invariants.holds import Counter, Entry, Hold, Pool
from slotsim.invariants.violation import Violation, slots


def ids_of(blocks: Iterable[Any]) -> "array[int]":
    """Less the placeholder, whose references vLLM does not count."""
    return array("q", [block.block_id for block in blocks if not block.is_null])


def free_ids(pool: Any) -> "array[int]":
    """A queue that runs in a circle gives its ids twice."""
    ids, block = [], pool.free_block_queue.fake_free_list_head.next_free_block
    for _ in itertools.repeat(None, 0 if block is None else 2 * len(pool.blocks)):
        if (following := block.next_free_block) is None:
            break
        ids.append(block.block_id)
        block = following
    return _packed(ids)


def _packed(numbers: list[int]) -> "array[int]":
    """Twice as quick as to give the list to `array`."""
    return array("q", struct.pack(f"{len(numbers)}q", *numbers))


def cached(pool: Any, keys: Iterable[bytes] | None = None) -> Iterator[tuple[bytes, int]]:
    """One key may name several blocks, and one block may have several keys."""
    index = pool.cached_block_hash_to_block
    duplicates = getattr(index, "_dup_ids", {})
    for key in index._cache if keys is None else keys:
        found = index._cache[key]
        if type(found) is not int:
            yield from ((key, i) for i in (found if isinstance(found, dict) else [found.block_id]))
        elif key in duplicates:
            yield from ((key, block) for block in duplicates[key])
        else:
            yield key, found


def read_pool(
    name: str,
    pool: Any,
    holds: Sequence[Hold],
    keys: Keys,
    memory: Memory | None,
    touched: TouchedKeys | None = None,
) -> Pool:
    """Without `memory`, its contents are not read. With `touched`, it has only those entries."""
    blocks, entries, reported = pool.blocks, [], []
    stored = Stored(memory) if memory is not None else None
    moving = [block for hold in holds if hold.party == "transfer" for block in hold.ids]
    some = touched.take(moving, keep=memory is None) if touched else None
    for key, block in cached(pool, some):
        promise = keys.promise_of(key)
        entries.append(Entry(promise.name if promise else "of no request", array("q", (block,))))
        if promise is None:
            reported.append(unknown_key(name, block))
        elif stored is not None:
            stored.add(promise, block, block)
        if blocks[block].block_hash != key and key not in _other_keys(pool, block):
            message = f"{slots(name, (block,), 'is')} cached under a key that it does not carry"
            note = "an eviction goes by the block's own keys, and so would leave this one behind"
            reported.append(Violation("counter", name, (block,), message, note))
    return Pool(
        name,
        len(blocks) - 1,
        free_ids(pool),
        entries,
        holds,
        counters=[Counter("num_free_blocks", pool.get_num_free_blocks(), "free")],
        contents=stored.contents() if stored is not None else None,
        rule="refcounted",
        references=_packed([block.ref_cnt for block in blocks[1:]]),
        reported=reported[:1],
    )


def unknown_key(pool: str, slot_id: int) -> Violation:
    message = f"{slots(pool, (slot_id,), 'is')} cached under a key that no request's tokens give"
    return Violation("content", pool, (slot_id,), message)


def _other_keys(pool: Any, block: int) -> Any:
    return pool.cached_block_hashes_by_block.get(block, ())

"""Who holds what in `buffer_only` mode, where the host pool only stages a store's pages.

way          host slots are held by            and on the device
to a store   the write, until the store's ack  its node is locked until the copy's ack
from one     the prefetch, and then the        its prefix is pinned until it is admitted, and a
             load-back until the copy's ack    state that the tree refused waits for that ack
"""

from collections.abc import Iterator, Mapping
from typing import Any

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import STATE, WINDOW, Holder, Receipt, receipt_of
from slotsim.backend.sglang.census.pools.base import EnginePool
from slotsim.backend.sglang.features.host.pools import pool_name
from slotsim.backend.sglang.features.store.holds import Held, Pools
from slotsim.backend.sglang.model.storage import on_host
from slotsim.invariants.holds import Hold


def is_readable() -> bool:
    """The mode came in 0.5.19, and its books had other shapes until 1.0.1."""
    return hasattr(source.module("mem_cache.buffer_mode.pipeline"), "_OwnershipCheck")


def holds(
    pipeline: Any, hosts: Pools, pools: Mapping[str, EnginePool], names: Mapping[str, str]
) -> Held:
    for name, entry in _stagers(pipeline, names):
        own = (each for each in entry.aux_xfers if each.indices_from_pool is None)
        for pool, ids in (("kv", entry.host_indices), *((t.name, t.host_indices) for t in own)):
            if ids is not None and len(ids) and (host := hosts.get(pool_name(pool))):
                yield host.name, Hold("transfer", name, host.pages(ids))
    for entry in pipeline.ongoing_buffer_load_back.values():
        for pool, ids in entry.aux_device_releases:
            unit = pools[pool_name(pool)].unit
            yield pool_name(pool), Hold("transfer", "load-back", on_host(ids)[::unit] // unit)


def lock_holders(pipeline: Any, names: Mapping[str, str]) -> Iterator[Holder]:
    for entry in pipeline.ongoing_write_through.values():
        receipt = receipt_of(entry.intent.snapshot.node_id, entry.lock_params)
        yield Holder("transfer", "write-through", None, 0, 0, None, receipt)
    for request, lock in pipeline.anchor_locks.items():
        pin = Receipt(lock.node_id, None, (WINDOW, STATE), {})
        yield Holder("transfer", f"prefetch for {names[request.rid]}", None, 0, 0, None, pin)


def occupied_tokens(pipeline: Any, prefetches: list[Any]) -> int:
    """Here a prefetch counts from when it draws its slots until they go back."""
    staged = (*pipeline.staged_prefetches.values(), *pipeline.ongoing_buffer_load_back.values())
    reading = sum(job.buffer_host_occupied_units or 0 for job in prefetches)
    return int(reading + sum(each.occupied_tokens for each in staged))


def totals(pipeline: Any) -> Iterator[tuple[str, str, int]]:
    """Its other budgets: each one's name, who is counted in it, and what it should be."""
    writes = (*pipeline.ongoing_write_through.values(), *pipeline.ongoing_backup.values())
    yield "write_staged_tokens_", "writes stage", sum(each.occupied_units for each in writes)
    # A node has a queued write for each of its pools, and counts once.
    snapshots = (each.snapshot for each in pipeline.pending_write_queue)
    spans = {(each.node_id, len(each.key)) for each in snapshots}
    yield "write_backlog_tokens_", "queued writes span", sum(length for _, length in spans)
    pinned = sum(lock.tokens for lock in pipeline.anchor_locks.values())
    yield "anchor_locked_tokens_", "prefetches pin", pinned


def stale_marks(pipeline: Any) -> list[int]:
    """The nodes that are marked as being written, with no write that would take the mark off."""
    if not (marks := pipeline.inflight_backup_pools):
        return []
    writes = (*pipeline.ongoing_write_through.values(), *pipeline.ongoing_backup.values())
    intents = (*pipeline.pending_write_queue, *(each.intent for each in writes))
    written = {(each.snapshot.node_id, each.pool) for each in intents}
    return [node for node in marks if any((node, pool) not in written for pool in marks[node])]


def _stagers(pipeline: Any, names: Mapping[str, str]) -> Iterator[tuple[str, Any]]:
    yield from (("write-through", each) for each in pipeline.ongoing_write_through.values())
    yield from (("backup", each) for each in pipeline.ongoing_backup.values())
    for request, entry in pipeline.staged_prefetches.items():
        yield f"prefetch for {names[request.rid]}", entry
    yield from (("load-back", each) for each in pipeline.ongoing_buffer_load_back.values())

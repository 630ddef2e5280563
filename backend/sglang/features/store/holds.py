"""The host slots that prefetches, backups and the queues of releases hold."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from slotsim.backend.sglang.features.host.pools import HostPool, pool_name
from slotsim.backend.sglang.features.store.threads import Thread
from slotsim.backend.sglang.model.storage import Array
from slotsim.invariants.holds import Hold
from slotsim.invariants.violation import Violation, slots

Held = Iterator[tuple[str, Hold]]
"""Each with the name of its pool."""
Pools = Mapping[str, HostPool]

_ON_THE_WAY = ("prefetch_buffer", "prefetch_sync_queue", "ack_prefetch_queue")
"""The queues that a prefetch passes through once it has its slots."""


def live_prefetches(cache: Any) -> list[Any]:
    """SGLang's record of each one's operation."""
    entries = cache.ongoing_prefetch.values()
    return [entry.operation if hasattr(entry, "operation") else entry[-1] for entry in entries]


def is_acknowledged(controller: Any) -> bool:
    """From 0.5.19, the threads tell the scheduler of a read's progress, and it does all freeing."""
    return hasattr(controller, "ack_prefetch_queue")


def prefetch_holds(cache: Any, pools: Pools, names: Mapping[str, str]) -> Held:
    """A prefetch that is given up frees what has arrived at once, and the rest when its read ends.

    slots of      while it is live    once it is given up, until its read has ended
    KV, filled    the prefetch's      the tree's, or queued to be freed
    KV, the rest  the prefetch's      the prefetch's
    other pools   the prefetch's      the prefetch's, unless they had arrived (0.5.18: queued)
    """
    controller, live = cache.cache_controller, live_prefetches(cache)
    has_acks = is_acknowledged(controller)
    items = [thread.item for thread in Thread.of_server()]
    items += [item for name in _ON_THE_WAY for item in _items(getattr(controller, name, None))]
    jobs = (getattr(item, "operation", item) for item in items)
    reading = {job: None for job in jobs if hasattr(job, "request_id")}
    for job in (*live, *(job for job in reading if job not in live)):
        held = _slots_of(job)
        if job not in live:
            if "kv" not in held:
                continue
            others = held if has_acks and not job.pool_transfers_done else {}
            held = others | {"kv": held["kv"][job.completed_tokens :]}
        elif "kv" in held and not has_acks and job not in reading:
            held["kv"] = held["kv"][: job.completed_tokens]  # Its thread has freed the rest.
        name = f"prefetch for {names[job.request_id]}"
        for pool, ids in _in_pools(held, pools):
            yield pool.name, Hold("transfer", name, pool.pages(ids))


def read_holds(filling: Mapping[Thread, Mapping[str, torch.Tensor]], pools: Pools) -> Held:
    for held in filling.values():
        for pool, ids in _in_pools(held, pools):
            yield pool.name, Hold("transfer", "from the store", pool.pages(ids), "write")


def release_holds(controller: Any, pools: Pools) -> Held:
    queues = {"kv": controller.host_mem_release_queue}
    queues |= getattr(controller, "extra_host_mem_release_queues", {})
    queued = {name: torch.cat(items) for name, queue in queues.items() if (items := _items(queue))}
    for pool, ids in _in_pools(queued, pools):
        yield pool.name, Hold("deferred", "", pool.pages(ids))


class _Source(NamedTuple):
    pool: HostPool
    slot_ids: Array
    pages: Array
    hashes: Array


class Backups:
    """A backup owns no slot. It reads the tree's when its turn comes, so until it has ended they
    must stay off the free list, and keep what they held when it was queued."""

    def __init__(self, controller: Any, pools: Pools) -> None:
        self._controller, self._pools = controller, pools
        self._sources: dict[object, list[_Source]] = {}

    def pending(self) -> list[Any]:
        items = [thread.item for thread in Thread.of_server()] + _items(
            self._controller.backup_queue
        )
        return [
            job for job in items if hasattr(job, "hash_value") and not hasattr(job, "request_id")
        ]

    def holds(self) -> Held:
        for source in self._refreshed():
            yield source.pool.name, Hold("transfer", "to the store", source.pages, "read")

    def overwritten(self) -> Iterator[Violation]:
        for pool, slot_ids, _, hashes in self._refreshed():
            if len(changed := slot_ids[pool.hashes(slot_ids) != hashes]):
                ids = tuple(np.unique(changed // pool.unit).tolist())
                subject = slots(pool.name, ids, "was", "were")
                message = f"{subject} overwritten before a backup to the store had ended"
                yield Violation("content", pool.name, ids, message)
                return

    def _refreshed(self) -> list[_Source]:
        known = self._sources
        self._sources = {job: known.get(job) or self._sources_of(job) for job in self.pending()}
        return [source for sources in self._sources.values() for source in sources]

    def _sources_of(self, job: Any) -> list[_Source]:
        return [
            _Source(pool, ids.numpy().copy(), pool.pages(ids).copy(), pool.hashes(ids.numpy()))
            for pool, ids in _in_pools(_slots_of(job), self._pools)
        ]


def _slots_of(job: Any) -> dict[str, torch.Tensor]:
    """Less those of a pool that only shares another's ids, as a draft model's does."""
    held = {"kv": job.host_indices}
    for transfer in getattr(job, "pool_transfers", None) or ():
        if transfer.indices_from_pool is None:
            held[pool_name(transfer.name)] = transfer.host_indices
    return {name: ids for name, ids in held.items() if ids is not None}


def _in_pools(
    held: Mapping[Any, torch.Tensor], pools: Pools
) -> Iterable[tuple[HostPool, torch.Tensor]]:
    named = ((pool_name(name), ids) for name, ids in held.items())
    return [(pools[name], ids) for name, ids in named if name in pools and len(ids)]


def _items(queue: Any) -> list[Any]:
    return [] if queue is None else list(queue.queue.items)

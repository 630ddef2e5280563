"""What `OffloadingConnector` holds: chunks on the host, and no reference on the device."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from slotsim.backend.vllm import source
from slotsim.backend.vllm.census.blocks import unknown_key
from slotsim.backend.vllm.census.keys import Keys, Stored
from slotsim.backend.vllm.settings import HOST_POOL
from slotsim.backend.vllm.worker.transfers import OffloadingLink
from slotsim.invariants.holds import Counter, Entry, Hold, Lock, Mode, Pool


class OffloadingHost:
    def __init__(self, connector: Any, link: OffloadingLink, keys: Keys) -> None:
        self._scheduler, self._link, self._keys = connector.connector_scheduler, link, keys
        self._manager = self._scheduler.manager
        self._noun = "chunk" if hasattr(self._manager, "_num_allocated_chunks") else "block"

    def read(self) -> tuple[list[Hold], Pool]:
        """The device's blocks that it is copying, and its own pool."""
        device = []
        # A store that a reset has dropped has no blocks, and an idle engine never asks about it.
        for job in (job for job in self._link.jobs if job.device or not job.is_store):
            # A window's chunk may begin with placeholders.
            name, ids = _job_name(job.number, is_store=job.is_store), [*filter(None, job.device)]
            mode: Mode = "read" if job.is_store else "write"
            device.append(Hold("transfer", name, ids, mode, protected=False))
        return device, self._pool()

    def _pool(self) -> Pool:
        manager, noun, size = self._manager, self._noun, self._link.chunk_blocks
        holds, holders = self._transfers()
        entries, locks, reported, stored = [], [], [], Stored(self._link.host)
        for key, chunk in self._chunks():
            slot_id, promise = getattr(chunk, f"{noun}_id"), self._keys.promise_of(key)
            name = promise.name if promise else "of no request"
            entries.append(Entry(name, array("q", (slot_id,)), locked=chunk.ref_cnt != 0))
            if chunk.ref_cnt or key in holders:  # A count of -1 is a store's.
                locks.append(Lock(name, abs(chunk.ref_cnt), tuple(holders[key])))
            if promise is None:
                reported.append(unknown_key(HOST_POOL, slot_id))
            elif chunk.ref_cnt >= 0:
                # A window or a state may leave all but a chunk's last block unwritten.
                last = (promise.depth - 1) // promise.group.block_tokens % size
                stored.add(promise, slot_id, slot_id * size + last)
        count = getattr(manager, f"_num_{noun}s")
        unused = range(getattr(manager, f"_num_allocated_{noun}s"), count)
        evictable = f"_num_evictable_cache_{noun}s"
        return Pool(
            HOST_POOL,
            count,
            array("q", [*manager._free_list, *unused]),
            entries,
            holds,
            locks,
            [Counter(evictable, getattr(manager, evictable), "unlocked")],
            stored.contents(),
            tier="host",
            first_id=0,
            reported=reported[:1],
        )

    def _chunks(self) -> Iterator[tuple[bytes, Any]]:
        policy = self._manager._policy
        for field in ("t1", "t2") if hasattr(policy, "t1") else (f"{self._noun}s",):
            yield from getattr(policy, field).items()

    def _transfers(self) -> tuple[list[Hold], defaultdict[bytes, list[str]]]:
        holds, holders = [], defaultdict(list)
        for number, job in source.either(self._scheduler, "_job_statuses", "_jobs").items():
            name = _job_name(number, is_store=job.is_store)
            chunks = (self._manager._policy.get(key) for key in job.keys)
            ids = sorted(getattr(each, f"{self._noun}_id") for each in chunks if each is not None)
            holds.append(Hold("transfer", name, ids, "write" if job.is_store else "read"))
            for key in job.keys:
                holders[key].append(f"transfer {name}")
        return holds, holders


def _job_name(number: int, *, is_store: bool) -> str:
    return f"{'store' if is_store else 'load'} {number}"

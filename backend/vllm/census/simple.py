"""What `SimpleCPUOffloadConnector` holds: a reference on both ends of each transfer."""

from array import array
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from slotsim.backend.vllm.census.blocks import ids_of, read_pool
from slotsim.backend.vllm.census.keys import Keys
from slotsim.backend.vllm.settings import HOST_POOL
from slotsim.backend.vllm.worker.transfers import Link
from slotsim.invariants.holds import Hold, Party, Pool

_LOADS = ("_reqs_to_load", "_abandoned_reqs_to_load")
_STORES = ("_store_event_to_blocks", "_abandoned_store_event_to_blocks", "_pending_finished_stores")


class SimpleHost:
    def __init__(self, connector: Any, link: Link, keys: Keys) -> None:
        self.block_pool = connector.scheduler_manager.cpu_block_pool
        self._manager, self._link, self._keys = connector.scheduler_manager, link, keys
        # Older releases go idle with stores pending, and hear of their end with the next request.
        drains = "has_pending_push_work" in vars(type(connector))
        self._store_party: Party = "transfer" if drains else "extra"

    def read(self) -> tuple[list[Hold], Pool]:
        """Its holds on the device's blocks, and its own pool."""
        device: list[Hold] = []
        host: list[Hold] = []
        for party, name, job, is_store in self._transfers():
            reading, writing = (device, host) if is_store else (host, device)
            ends = (job.gpu_block_ids, job.cpu_block_ids)[:: 1 if is_store else -1]
            reading.append(Hold(party, name, array("q", filter(None, ends[0])), "read"))
            writing.append(Hold(party, name, array("q", filter(None, ends[1])), "write"))
        for name, (groups, *_) in self._manager._pending_cpu_hits.items():
            host.append(Hold("request", name, ids_of(b for each in groups for b in each), "pin"))
        pool = read_pool(HOST_POOL, self.block_pool, host, self._keys, self._link.host)
        return device, replace(pool, tier="host")

    def _transfers(self) -> Iterator[tuple[Party, str, Any, bool]]:
        for field in _LOADS:
            for name, load in getattr(self._manager, field, {}).items():
                yield "transfer", f"load for {name}", load.transfer_meta, False
        for field in _STORES:
            stores = getattr(self._manager, field, {})
            for name, store in stores.items() if isinstance(stores, dict) else enumerate(stores):
                yield self._store_party, f"store {name}", store, True

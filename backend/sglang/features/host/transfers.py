"""The copies that SGLang has queued or launched, and which slots each has yet to read and fill."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from slotsim.backend.operations import Access, Operation, Space
from slotsim.backend.sglang import device
from slotsim.backend.sglang.census.holders import Holder
from slotsim.backend.sglang.census.pools.base import EnginePool
from slotsim.backend.sglang.features.host.copies import Copy, Direction
from slotsim.backend.sglang.features.host.pools import host_pools, pool_name
from slotsim.backend.sglang.features.unified.bands import Band, real_bands
from slotsim.backend.sglang.features.unified.layout import rows_per_page
from slotsim.backend.sglang.model.storage import on_host
from slotsim.backend.sglang.source import Function
from slotsim.invariants.holds import Hold

_METHODS: dict[str, Direction] = {
    "load_to_device_per_layer": "load",
    "backup_from_device_all_layer": "write",
}
BACKUP = "retraction backup"
"""A decode server's copy of a retracted request. Like a write-back, it locks nothing."""


class Part(NamedTuple):
    """What a transfer moves of one pool."""

    pool: str
    host_ids: torch.Tensor
    device_ids: torch.Tensor


class Transfers:
    def __init__(self, controller: Any, pools: dict[str, EnginePool]) -> None:
        self._controller, self._pools = controller, pools
        self.write_name = (
            "write-back" if controller.write_policy == "write_back" else "write-through"
        )
        self.locks_loads = True
        """Whether a load-back has a lock of its own on the device's pages."""
        self._backed: dict[int, str] = {}
        """By the identity of each of SGLang's host pools: the name of what it backs."""
        self._launched: list[tuple[Operation, Holder]] = []
        self._newest: dict[str, Operation] = {}
        band = real_bands(controller.mem_pool_device_allocator).get("swa")
        self._window = None if band is None or hasattr(controller, "kv_storage") else Band(band)
        """Up to 0.5.23, a transfer names the window of unified memory by its physical rows."""
        for name, real in host_pools(controller).items():
            self._backed[id(real)] = name
            # A draft's pool has no ids of its own: its rows are under those of `host-kv`.
            pool = pools.get(f"host-{name.removeprefix('draft_')}", pools["host-kv"])
            device.current().lanes.races.spaces[f"host-{name}"] = Space(pool.name, pool.unit)
            for method, lane in _METHODS.items():
                called = f"{method}_physical" if hasattr(real, f"{method}_physical") else method
                copying = functools.partial(self._copy, getattr(real, called), real, pool, lane)
                setattr(real, called, copying)

    def parts_of(self, transfers: Sequence[Any]) -> list[Part]:
        return [
            Part(self._backed[id(each.host_pool)], each.host_indices, each.device_indices)
            for each in transfers
            if not each.is_draft
        ]

    def note_launched(self, lane: Direction, parts: Sequence[Part], name: str = "") -> None:
        """Each part is in flight until the last kernel of its pool is done."""
        for part in parts:
            if part.pool in self._pools and part.pool in self._newest:
                self._launched.append((self._newest[part.pool], self._holder(lane, part, name)))
        self._newest.clear()

    def holders(self) -> list[Holder]:
        """A copy that is done counts no longer, whether or not SGLang has acknowledged it."""
        self._launched = [each for each in self._launched if not each[0].done]
        holders = [holder for _, holder in self._launched]
        queues: dict[Direction, Any] = {
            "load": self._controller.load_queue,
            "write": self._controller.write_queue,
        }
        for lane, queue in queues.items():
            parts = (part for operation in queue for part in _queued_parts(operation))
            holders += [self._holder(lane, part) for part in parts if part.pool in self._pools]
        return holders

    def _holder(self, lane: Direction, part: Part, name: str = "") -> Holder:
        loads, on_device, host = lane == "load", part.pool, f"host-{part.pool}"
        name = name or ("load-back" if loads else self.write_name)
        # A write-back locks nothing, and may leave it to the streams to keep its slots from reuse.
        # A state is loaded into a request's own slot too, which no lock keeps from being freed.
        is_locked = name not in ("write-back", BACKUP)
        is_unlocked_load = loads and (part.pool == "mamba" or not self.locks_loads)
        is_locked_on_device = is_locked and not is_unlocked_load
        device_ids = self._pages(on_device, part.device_ids)
        if on_device == "swa" and self._window is not None:
            pages = np.unique(on_host(part.device_ids) // rows_per_page(self._window))
            device_ids = self._window.id_of_page().take(pages, mode="clip")
        host_ids = self._pages(host, part.host_ids)
        holds = {
            on_device: Hold(
                "transfer", name, device_ids, "write" if loads else "read", 0, is_locked_on_device
            ),
            host: Hold("transfer", name, host_ids, "read" if loads else "write", 0, is_locked),
        }
        by_pool = {pool: [hold] for pool, hold in holds.items()}
        return Holder("transfer", name, None, 0, 0, None, None, holds=by_pool)

    def _pages(self, pool: str, slot_ids: torch.Tensor) -> Any:
        return np.unique(on_host(slot_ids).astype(np.int64) // self._pools[pool].unit)

    def _copy(
        self,
        method: Function,
        real: Any,
        pool: Any,
        lane: Direction,
        device_pool: Any,
        host_ids: torch.Tensor,
        *arguments: Any,
        **keywords: Any,
    ) -> None:
        name = self._backed[id(real)]
        owners = [real, device_pool, *getattr(real, "mtp_draft_device_pools", ())]
        access = Access(f"host-{name}", pool.copied_ids(on_host(host_ids)))
        with Copy(lane, pool.backs, access, owners) as copy:
            method(device_pool, host_ids, *arguments, **keywords)
        if copy.operations:
            self._newest[name] = copy.operations[-1]


def _queued_parts(operation: Any) -> Iterator[Part]:
    yield Part("kv", operation.host_indices, operation.device_indices)
    for each in getattr(operation, "pool_transfers", None) or ():
        yield Part(pool_name(each.name), each.host_indices, each.device_indices)

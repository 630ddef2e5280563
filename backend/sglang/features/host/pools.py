"""The host pools. An id is a page or a state, as on the device, but the first is 0."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import FULL, STATE, WINDOW
from slotsim.backend.sglang.census.pools.base import Locking, Survey, TreePool
from slotsim.backend.sglang.census.tree import HostSide, Node
from slotsim.backend.sglang.features.host.locks import implied_host_locks
from slotsim.backend.sglang.features.host.rust_locks import counted_host_locks
from slotsim.backend.sglang.features.mamba.storage import ConvStates, States
from slotsim.backend.sglang.model.storage import Array, on_host
from slotsim.invariants.holds import Contents, Counter, Entry, Ids, Lock
from slotsim.invariants.violation import joined

_NOT_ON_HOST = HostSide({}, {})


def controller_of(scheduler: Any) -> Any:
    """SGLang's cache controller, or None without a host pool."""
    return tree_controller_of(scheduler) or getattr(
        offloader_of(scheduler), "cache_controller", None
    )


def offloader_of(scheduler: Any) -> Any:
    """A decode server that offloads has a controller and a host pool that are not its tree's."""
    return getattr(scheduler, "decode_offload_manager", None)


def tree_controller_of(scheduler: Any) -> Any:
    cache = scheduler.tree_cache
    return getattr(vars(cache).get("inner", cache), "cache_controller", None)


def host_pools(controller: Any) -> dict[str, Any]:
    """SGLang's objects, by the name of the device pool or the draft's that each one backs."""
    group = controller.mem_pool_host
    if not hasattr(group, "entries"):
        return {"kv": group}
    return {pool_name(each.name): each.host_pool for each in group.entries}


def pool_name(name: Any) -> str:
    """Unified memory gives its window a name of its own, so any other is the window."""
    word = str(getattr(name, "value", name))
    return word if word in _well_known_names() else "swa"


@functools.cache
def _well_known_names() -> set[str]:
    return {each.value for each in source.find("mem_cache.hicache_storage:PoolName")}


class HostPool(TreePool):
    tier = "host"
    first_id = 0
    backs: ClassVar[str]

    @classmethod
    def allocator_of(cls, scheduler: Any) -> Any:
        controller = controller_of(scheduler)
        return None if controller is None else host_pools(controller).get(cls.backs)

    def measure(self) -> None:
        real = self.allocator
        self.unit = getattr(real, "logical_page_size", real.page_size)
        self.size = real.size // real.page_size

    def pages(self, slot_ids: torch.Tensor) -> Array:
        return self._pages(on_host(slot_ids))

    def copied_ids(self, slot_ids: Array) -> Array:
        """The slots that a copy names by these."""
        return slot_ids.copy()

    def free_ids(self) -> Ids:
        real = self.allocator
        lists = [
            self.free_list.of(real.free_slots),
            *map(on_host, getattr(real, "release_slots", ())),
        ]
        return self._pages(lists[0] if len(lists) == 1 else joined(lists))

    def counters(self, survey: Survey) -> list[Counter]:
        return self.free_totals()

    def cached(self, survey: Survey) -> tuple[Sequence[Entry], Sequence[Lock], Contents | None]:
        if self.component in survey.tree.hidden_on_host:
            is_taken = np.ones(self.size + 1, np.bool_)
            is_taken[np.asarray(self.free_ids()).clip(-1, self.size)] = False
            return [Entry("(hidden)", np.flatnonzero(is_taken[:-1]))], (), None
        entries, locks, contents = super().cached(survey)
        if (survey.tree.core, self.component) == ("rust", FULL):
            locks = counted_host_locks(survey)
        return entries, locks, contents

    def locking(self, survey: Survey) -> Locking:
        is_python = survey.tree.core == "python"
        return Locking(implied_host_locks(self.component, survey) if is_python else {})

    def sides_of(self, nodes: Sequence[Node]) -> Sequence[HostSide]:
        return [node.host or _NOT_ON_HOST for node in nodes]

    def _pages(self, slot_ids: Array) -> Array:
        return slot_ids if self.unit == 1 else slot_ids[:: self.unit] // self.unit


class HostPages(HostPool):
    def measure(self) -> None:
        self.require_allocator("MHATokenToKVPoolHost", "MLATokenToKVPoolHost")
        super().measure()
        real = self.allocator
        keys = getattr(real, "k_buffer", real.kv_buffer)
        layer = keys[0] if real.layout == "layer_first" else keys[:, 0]
        pages = layer.view(torch.int32).numpy().reshape(self.size, real.page_size, -1)
        self._words = pages[:, :, : self.unit // real.page_size]
        """By page, row and rank. With `dcp_size`, a row has a word for each rank."""

    def hashes(self, slot_ids: Array) -> Array:
        pages, offsets = np.divmod(slot_ids, self.unit)
        rows, ranks = np.divmod(offsets, self._words.shape[2])
        found: Array = self._words[pages % self.size, rows, ranks].astype(np.int64)
        return found


class HostKvPool(HostPages):
    name, backs, component = "host-kv", "kv", FULL


class HostWindowPool(HostPages):
    name, backs, component = "host-swa", "swa", WINDOW


class HostStatePool(HostPool):
    name, backs, component = "host-mamba", "mamba", STATE

    def measure(self) -> None:
        self.require_allocator("MambaPoolHost")
        super().measure()
        real = self.allocator
        streams = [stream.transpose(0, 1) for stream in real.conv_buffer]
        self._contents = (
            States(streams[0], real.temporal_buffer.transpose(0, 1), self.name)
            if real.temporal_buffer.numel()
            else ConvStates(streams, self.name, None)
        )

    def hashes(self, slot_ids: Array) -> Array:
        return self._contents.read(slot_ids)

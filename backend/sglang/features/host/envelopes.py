"""The host pools of a windowed model on unified memory, which share one buffer too.

An id is a logical page. A table gives its place in the buffer, and compaction may change that.
"""

from typing import Any

import numpy as np
from torch import Tensor

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import FULL, WINDOW
from slotsim.backend.sglang.features.host.copies import Copy
from slotsim.backend.sglang.features.host.pools import HostPool
from slotsim.backend.sglang.model.storage import Array
from slotsim.invariants.holds import Counter, Ids
from slotsim.invariants.violation import joined


class _Envelopes(HostPool):
    @classmethod
    def allocator_of(cls, scheduler: Any) -> Any:
        real = super().allocator_of(scheduler)
        return real if source.is_a(real, "UnifiedPageEnvelopeHostPool") else None

    def measure(self) -> None:
        super().measure()
        real = self.allocator
        real._transfer_pages = _copy_pages  # On a CPU, SGLang's own would copy at once.
        self._side = real._shared_backing.sides[real.pool_label]
        # A page is copied whole, so its keys lie where they do in a page of the device.
        keys = real.device_pool.k_buffer[0]
        first = keys.data_ptr() - real._device_page_buffer.data_ptr()
        words = real._host_page_buffer_view.numpy().view(np.int32)
        self._keys = words[:, first // 4 :: keys.stride(0) * keys.element_size() // 4]

    def free_ids(self) -> Ids:
        return joined([np.arange(*extent) for extent in self._side.free_logical_extents])

    def free_totals(self) -> list[Counter]:
        """A free id promises no room, since the other pool may have the bytes."""
        return []

    def hashes(self, slot_ids: Array) -> Array:
        rows = _through(self._side.logical_to_physical, slot_ids // self.unit)
        found: Array = self._keys[rows, slot_ids % self.unit].astype(np.int64)
        return found

    def copied_ids(self, slot_ids: Array) -> Array:
        pages, offsets = np.divmod(slot_ids, self.unit)
        ids: Array = _through(self._side.physical_to_logical, pages) * self.unit + offsets
        return ids


class KvEnvelopes(_Envelopes):
    name, backs, component = "host-kv", "kv", FULL


class WindowEnvelopes(_Envelopes):
    name, backs, component = "host-swa", "swa", WINDOW


def _through(table: dict[int, int], pages: Array) -> Array:
    """A page that the table lacks is free, which is the partition's finding."""
    return np.array([table.get(page, 0) for page in pages.tolist()], np.int64)


def _copy_pages(src: Tensor, dst: Tensor, src_pages: Tensor, dst_pages: Tensor, _: str) -> None:
    Copy.current().launch([src], [dst], src_pages, dst_pages)

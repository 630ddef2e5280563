"""A band is one pool's stretch of the shared buffer. This reads it in one shape for every release.

Requests and the tree hold virtual ids, which two tables tie to physical pages. A band spans some
pages. Those that no id is bound to are holes, or pending while a forward may still use them.
"""

from typing import Any

import numpy as np

from slotsim.backend.sglang import source
from slotsim.backend.sglang.model.storage import Array, Views, on_host
from slotsim.invariants.violation import joined

UNBOUND = -1
_ATTRIBUTES = {"kv": "full_attn_allocator", "swa": "swa_attn_allocator", "mamba": "mamba_allocator"}


def is_unified(outer: Any) -> bool:
    return source.is_a(getattr(outer, _ATTRIBUTES["kv"], None), "Band", "MultiEndedAllocator")


def real_bands(outer: Any) -> dict[str, Any]:
    """SGLang's objects, by the name of their pool. That of `req` has the scratch of a verify."""
    if not is_unified(outer):
        return {}
    found = {pool: getattr(outer, name, None) for pool, name in _ATTRIBUTES.items()}
    found["req"] = next(iter(getattr(outer, "request_allocators", {}).values()), None)
    bands = {pool: real for pool, real in found.items() if real is not None}
    if len(getattr(outer, "members", bands)) != len(bands):
        raise source.unknown_layout("its unified memory has two bands of one kind")
    return bands


class Band:
    def __init__(self, real: Any) -> None:
        self.real = real
        self._tables = getattr(real, "ids", real)
        self._views = Views(8)
        self.first_page: int = real.min_page_index
        """Those below are the sink, where the writes of padding go."""
        self.page_count: int = real.num_pages - real.min_page_index

    def page_table(self) -> Any:
        return self._tables.virtual_to_physical

    def page_of_id(self) -> Array:
        return self._views.of(self._tables.virtual_to_physical)

    def id_of_page(self) -> Array:
        return self._views.of(self._tables.physical_to_virtual)

    def bound_ids(self) -> Array:
        return np.flatnonzero(self.page_of_id()[1:] != UNBOUND) + 1

    def span(self) -> tuple[int, int]:
        """Its first page, and the one after its last."""
        real = self.real
        if real.grow_direction == "float":
            return real.low_wm_page, real.high_wm_page
        if real.grow_direction == "up":
            return real.min_page_index, real.watermark_physical
        return real.watermark_physical + 1, real.num_pages

    def byte_span(self) -> tuple[int, int]:
        start, end = self.span()
        return start * self.real.entry_bytes_per_page, end * self.real.entry_bytes_per_page

    def holes(self) -> Array:
        return self._views.of(self.real._free_phys_pages)

    def pending(self) -> Array:
        real = self.real
        if not hasattr(real, "usage"):
            return joined([sorted(real._pending_reuse_pages_cpu)])
        freed = map(on_host, real._pending_until_retire.pages())
        return joined([sorted(real.usage.pending_pages), *freed])

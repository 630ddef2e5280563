"""The pools of pages: `kv`, and `swa` for the layers that attend to a sliding window."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import FULL, WINDOW, Holder
from slotsim.backend.sglang.census.pools import queues
from slotsim.backend.sglang.census.pools.base import TreePool
from slotsim.backend.sglang.model.storage import Array, on_host
from slotsim.invariants.holds import Hold, Ids
from slotsim.invariants.violation import joined


def _windowed(scheduler: Any) -> Any:
    """The allocator that contains both pools' own, or None if there is no window."""
    outer = scheduler.token_to_kv_pool_allocator
    return outer if source.is_a(outer, "SWATokenToKVPoolAllocator") else None


class _PagedPool(TreePool):
    def __init__(self, scheduler: Any, allocator: Any) -> None:
        self._outer = _windowed(scheduler)
        if self._outer is not None:
            queues.refuse_unknown_queues(self._outer)
        if not source.is_a(allocator, "TokenToKVPoolAllocator", "PagedTokenToKVPoolAllocator"):
            raise source.unknown_layout(
                f"its {self.name} allocator is a {type(allocator).__name__}"
            )
        queues.refuse_unknown_queues(allocator)
        super().__init__(scheduler, allocator)
        self.size, self.unit = allocator.size // allocator.page_size, allocator.page_size

    def free_ids(self) -> Ids:
        real = self.allocator
        lists = [real.free_pages, real.release_pages, *getattr(real, "staged_pages", ())]
        free = [on_host(pages) for pages in lists if pages is not None and pages.numel()]
        return free[0] if len(free) == 1 else joined(free)

    def _deferred(self, queued_above: list[Array]) -> list[Hold]:
        queued = queued_above + queues.queued_pages(self.allocator)
        return [Hold("deferred", "", pages) for pages in queued]

    def _rows(self, holders: Sequence[Holder]) -> list[tuple[Holder, Array, int]]:
        """Each holder, the first `kv` slot of each of its pages, and how many are the tree's."""
        read, unit = self.storage.rows.read, self.unit
        return [
            (
                holder,
                read(holder.row, slice(0, holder.allocated_tokens, unit)).astype(np.int64),
                holder.borrowed_tokens // unit,
            )
            for holder in holders
            if holder.row is not None and holder.allocated_tokens
        ]


class KvPool(_PagedPool):
    name = "kv"
    component = FULL

    @classmethod
    def allocator_of(cls, scheduler: Any) -> Any:
        outer = _windowed(scheduler)
        return scheduler.token_to_kv_pool_allocator if outer is None else outer.full_attn_allocator

    def set_aside(self) -> list[Hold]:
        return self._deferred([] if self._outer is None else queues.queued_full(self._outer))

    def held(self, holders: Sequence[Holder]) -> list[Hold]:
        holds = []
        for holder, slot_ids, borrowed in self._rows(holders):
            pages = slot_ids // self.unit
            if borrowed:
                holds.append(Hold(holder.party, holder.name, pages[:borrowed], "shared"))
            holds.append(Hold(holder.party, holder.name, pages[borrowed:]))
        return holds

    def hashes(self, slot_ids: Array) -> Array:
        return self.storage.kv.hashes(slot_ids)


class WindowPool(_PagedPool):
    name = "swa"
    component = WINDOW

    @classmethod
    def allocator_of(cls, scheduler: Any) -> Any:
        outer = _windowed(scheduler)
        return None if outer is None else outer.swa_attn_allocator

    def set_aside(self) -> list[Hold]:
        return self._deferred(queues.queued_window(self._outer))

    def held(self, holders: Sequence[Holder]) -> list[Hold]:
        return [
            Hold(holder.party, holder.name, self._mapped(slot_ids[borrowed:]) // self.unit)
            for holder, slot_ids, borrowed in self._rows(holders)
        ]

    def hashes(self, slot_ids: Array) -> Array:
        window = self.storage.window
        return slot_ids[:0] if window is None else window.hashes(slot_ids)

    def _mapped(self, kv_ids: Array) -> Array:
        """The window slots that these still map to. A foreign id is the `kv` pool's finding."""
        if self.storage.window_ids is None:
            return kv_ids[:0]
        mapped = self.storage.window_ids.read_clipped(kv_ids)
        kept: Array = mapped[mapped > 0]
        return kept

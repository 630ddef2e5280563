"""Pools of pages, and `kv`, the one for full attention."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from slotsim.backend import device_ids
from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import FULL, Holder
from slotsim.backend.sglang.census.pools import queues
from slotsim.backend.sglang.census.pools.base import TreePool
from slotsim.backend.sglang.model.layout import layout_of
from slotsim.backend.sglang.model.storage import Array, Cells
from slotsim.invariants.holds import Hold, Ids
from slotsim.invariants.violation import Violation

ONLY_WINDOWS = "PureSWATokenToKVPoolAllocator"


def outer_allocator(scheduler: Any) -> Any:
    """The allocator that contains those of several paged pools, or None if there is one pool."""
    outer = scheduler.token_to_kv_pool_allocator
    has_several = source.is_a(outer, "SWATokenToKVPoolAllocator")
    return outer if has_several and not source.is_a(outer, ONLY_WINDOWS) else None


class PagedPool(TreePool):
    def __init__(self, scheduler: Any, allocator: Any) -> None:
        super().__init__(scheduler, allocator)
        self.unit = allocator.page_size
        self._table = Cells(scheduler.req_to_token_pool.req_to_token)

    def measure(self) -> None:
        self.outer = outer_allocator(self.scheduler)
        if self.outer is not None:
            queues.refuse_unknown_queues(self.outer)
        self.require_allocator("TokenToKVPoolAllocator", "PagedTokenToKVPoolAllocator")
        queues.refuse_unknown_queues(self.allocator)
        self.size = self.allocator.size // self.allocator.page_size

    @property
    def room_tokens(self) -> int:
        """How many tokens surely fit, whatever the other pools hold."""
        return self.size * self.unit

    @property
    def lookahead_tokens(self) -> int:
        """How many slots past its length a request's speculative step can write."""
        sizing = "mem_cache.allocation_sizing"
        both_steps = source.find(
            f"{sizing}:get_decode_ahead", f"{sizing}:get_alloc_reserve_per_decode"
        )
        return 0 if self.scheduler.spec_algorithm.is_none() else int(both_steps()) // 2

    def free_ids(self) -> Ids:
        real = self.allocator
        lists = [real.free_pages, real.release_pages, *getattr(real, "staged_pages", ())]
        lists = [pages for pages in lists if pages is not None and pages.numel()]
        if not lists:
            return ()
        free = lists[0] if len(lists) == 1 else torch.cat(lists)
        return (
            device_ids.DeviceIds(free)
            if device_ids.is_left_in_place(free)
            else self.free_list.of(free)
        )

    def deferred(self, queued_above: list[Array]) -> list[Hold]:
        queued = queued_above + queues.queued_pages(self.allocator)
        return [Hold("deferred", "", pages) for pages in queued]

    def rows(self, holders: Sequence[Holder]) -> list[tuple[Holder, Array, int]]:
        """Each holder, the first `kv` slot of each of its pages, and how many are the tree's."""
        unit, found = self.unit, []
        for holder in holders:
            if holder.row is not None and holder.allocated_tokens:
                firsts = self._table.read(holder.row, slice(0, holder.allocated_tokens, unit))
                borrowed = (holder.borrowed_tokens - holder.unfilled_tokens) // unit
                if holder.unfilled_tokens:
                    firsts = np.delete(firsts, slice(borrowed, holder.borrowed_tokens // unit))
                found.append((holder, firsts.astype(np.int64), borrowed))
        return found


class KvPool(PagedPool):
    name = "kv"
    component = FULL

    def __init__(self, scheduler: Any, allocator: Any) -> None:
        super().__init__(scheduler, allocator)
        self._contents = layout_of(self.runner).full_attention()

    @classmethod
    def allocator_of(cls, scheduler: Any) -> Any:
        outer = outer_allocator(scheduler)
        return scheduler.token_to_kv_pool_allocator if outer is None else outer.full_attn_allocator

    def set_aside(self) -> list[Hold]:
        return self.deferred([] if self.outer is None else queues.queued_full(self.outer))

    def held(self, holders: Sequence[Holder]) -> list[Hold]:
        holds = []
        for holder, slot_ids, borrowed in self.rows(holders):
            pages = slot_ids if self.unit == 1 else slot_ids // self.unit
            if borrowed:
                holds.append(Hold(holder.party, holder.name, pages[:borrowed], "shared"))
            holds.append(Hold(holder.party, holder.name, pages[borrowed:]))
        return holds

    def hashes(self, slot_ids: Array) -> Array:
        return self._contents.hashes(slot_ids)

    def reported(self) -> Sequence[Violation]:
        return tuple(self.runner.attn_backend.misread)

    def ask_to_evict(self, params: Any, count: int) -> None:
        params.num_tokens = count

    def evicted(self, result: Any) -> int:
        return int(result.num_tokens_evicted)

"""The `swa` pool. A request holds whichever of its pages its `kv` slots still map to."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from slotsim.backend.sglang.census.holders import WINDOW, Holder
from slotsim.backend.sglang.census.pools.pages import PagedPool, outer_allocator
from slotsim.backend.sglang.census.pools.queues import pages_of, queued
from slotsim.backend.sglang.census.tree import Tree
from slotsim.backend.sglang.model.layout import layout_of
from slotsim.backend.sglang.model.storage import Array, on_host
from slotsim.invariants.holds import Hold


class WindowPool(PagedPool):
    name = "swa"
    component = WINDOW

    def __init__(self, scheduler: Any, allocator: Any) -> None:
        super().__init__(scheduler, allocator)
        self._layout = layout_of(self.runner)
        self._contents = self._layout.window()

    @classmethod
    def allocator_of(cls, scheduler: Any) -> Any:
        outer = outer_allocator(scheduler)
        return None if outer is None else outer.swa_attn_allocator

    def set_aside(self) -> list[Hold]:
        return self.deferred(_queued_pages(self.outer))

    def held(self, holders: Sequence[Holder]) -> list[Hold]:
        return [
            Hold(holder.party, holder.name, self._mapped(slot_ids[borrowed:]) // self.unit)
            for holder, slot_ids, borrowed in self.rows(holders)
        ]

    def hashes(self, slot_ids: Array) -> Array:
        return self._contents.hashes(slot_ids)

    def knows_locks(self, tree: Tree) -> bool:
        """Where a window lock ends is marked on a node, so without nodes' marks it is unknown."""
        return tree.core == "python"

    def ask_to_evict(self, params: Any, count: int) -> None:
        if hasattr(params, "window_num_tokens"):
            params.window_num_tokens = dict.fromkeys(self.outer.window_pool_names(), count)
        else:
            params.swa_num_tokens = count

    def evicted(self, result: Any) -> int:
        windows = getattr(result, "window_num_tokens_evicted", None)
        return int(result.swa_num_tokens_evicted if windows is None else sum(windows.values()))

    def mapped_ids(self, kv_ids: Array) -> Array:
        return self._layout.window_ids(kv_ids, clipped=True)

    def _mapped(self, kv_ids: Array) -> Array:
        """The window slots that these still map to. A foreign id is the `kv` pool's finding."""
        mapped = self.mapped_ids(kv_ids)
        kept: Array = mapped[mapped > 0]
        return kept


def _queued_pages(outer: Any) -> list[Array]:
    """A queue of `kv` ids will free whichever `swa` ids they map to when it is flushed."""
    resolves_late = hasattr(outer, "is_not_in_free_group")
    unresolved, resolved = queued(outer, "free_group", 1), queued(outer, "swa_free_group", 1)
    if resolves_late:
        # The first queue's flush clears its mappings, so the second finds those ids unmapped.
        cleared = np.concatenate([[], *unresolved])
        unresolved, resolved = unresolved + [ids[~np.isin(ids, cleared)] for ids in resolved], []
    resolved += [on_host(outer.full_to_swa_index_mapping)[ids] for ids in unresolved]
    pages = [pages_of(ids[ids > 0], outer.page_size) for ids in resolved]
    return pages + queued(outer, "swa_page_ids_group", 1)

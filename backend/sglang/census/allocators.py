"""The ids that SGLang's allocators have: free, drawn ahead for a group, or queued to be freed."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from msgspec import Struct

from slotsim.backend.sglang import source
from slotsim.backend.sglang.forks import refuse_undeclared
from slotsim.backend.sglang.model.storage import Array, on_host, state_pools
from slotsim.invariants.census import Claim, Counter

_KNOWN_QUEUES = {
    "free_group",
    "full_free_group",
    "swa_free_group",
    "swa_page_ids_group",
    "free_page_ids_group",
    "free_page_reps_group",
    "is_not_in_free_group",
}


class Allocator(Struct, frozen=True):
    """One pool's allocator."""

    pool: str
    size: int
    unit: int
    """How many tokens one id stands for."""
    claims: Callable[[], list[Claim]]
    real: Any
    """SGLang's object."""

    def counter(self) -> Counter:
        return Counter("available_size()", self.real.available_size(), "free", self.unit)


def allocators_of(scheduler: Any) -> list[Allocator]:
    outer, table = scheduler.token_to_kv_pool_allocator, scheduler.req_to_token_pool
    if source.is_a(outer, "SWATokenToKVPoolAllocator"):
        _refuse_unknown_queues(outer)
        found = [
            _paged("kv", outer.full_attn_allocator, lambda: _queued_full(outer)),
            _paged("swa", outer.swa_attn_allocator, lambda: _queued_window(outer)),
        ]
    else:
        found = [_paged("kv", outer, list)]
    states = getattr(outer, "state_slots", None) or getattr(table, "mamba_allocator", None)
    if states is not None:
        found.append(_slots("mamba", states, getattr(scheduler.tree_cache, "kv_storage", None)))
    checkpoints = state_pools(scheduler.tp_worker.model_runner)[1]
    if checkpoints is not None:
        found.append(_slots("checkpoint", checkpoints.allocator, None))
    rows = Allocator("req", table.size, 1, lambda: [Claim("free", "", table.free_slots)], table)
    return [*found, rows]


def _slots(pool: str, real: Any, storage: Any) -> Allocator:
    if not source.is_a(real, "MambaSlotAllocator"):
        raise source.unknown_layout(f"its {pool} allocator is a {type(real).__name__}")
    storage = storage() if callable(storage) else storage

    def claims() -> list[Claim]:
        found = [Claim("free", "", on_host(real.free_slots))]
        if real._alloc_iter is not None:
            found.append(Claim("group", "", [slot.item() for slot in copy.copy(real._alloc_iter)]))
        if (lease := getattr(storage, "_state_lease", None)) is not None:
            found.append(Claim("group", "for donations", on_host(lease)))
        return found

    return Allocator(pool, real.size, 1, claims, real)


def _paged(pool: str, real: Any, queued_above: Callable[[], list[Array]]) -> Allocator:
    if not source.is_a(real, "TokenToKVPoolAllocator", "PagedTokenToKVPoolAllocator"):
        raise source.unknown_layout(f"its {pool} allocator is a {type(real).__name__}")
    _refuse_unknown_queues(real)

    def claims() -> list[Claim]:
        lists = [real.free_pages, real.release_pages, *getattr(real, "staged_pages", ())]
        free = [on_host(pages) for pages in lists if pages is not None and pages.numel()]
        queued = queued_above() + _queued(real, "free_group", real.page_size)
        queued += _queued(real, "free_page_reps_group", real.page_size)
        queued += _queued(real, "free_page_ids_group", 1)
        found = [Claim("free", "", pages) for pages in free]
        return found + [Claim("deferred", "", pages) for pages in queued]

    return Allocator(pool, real.size // real.page_size, real.page_size, claims, real)


def _queued(real: Any, name: str, page_size: int) -> list[Array]:
    """The pages in one of a free group's queues. Old releases leave a flushed queue filled."""
    queue: Sequence[torch.Tensor] | None = getattr(real, name, None)
    if not queue or getattr(real, "is_not_in_free_group", False):
        return []
    return [_pages(on_host(ids), page_size) for ids in queue]


def _pages(token_ids: Array, page_size: int) -> Array:
    return token_ids.astype(np.int64) if page_size == 1 else np.unique(token_ids // page_size)


def _queued_full(outer: Any) -> list[Array]:
    size = outer.page_size
    return _queued(outer, "free_group", size) + _queued(outer, "full_free_group", size)


def _queued_window(outer: Any) -> list[Array]:
    """A queue of `kv` ids will free whichever `swa` ids they map to when it is flushed."""
    resolves_late = hasattr(outer, "is_not_in_free_group")
    unresolved, resolved = _queued(outer, "free_group", 1), _queued(outer, "swa_free_group", 1)
    if resolves_late:
        # The first queue's flush clears its mappings, so the second finds those ids unmapped.
        cleared = np.concatenate([[], *unresolved])
        unresolved, resolved = unresolved + [ids[~np.isin(ids, cleared)] for ids in resolved], []
    resolved += [on_host(outer.full_to_swa_index_mapping)[ids] for ids in unresolved]
    pages = [_pages(ids[ids > 0], outer.page_size) for ids in resolved]
    return pages + _queued(outer, "swa_page_ids_group", 1)


def _refuse_unknown_queues(real: Any) -> None:
    for name in vars(real):
        if name.endswith("_group") and name not in _KNOWN_QUEUES:
            refuse_undeclared(name, type(real).__name__)

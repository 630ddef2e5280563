"""The pages that an open free group has queued, which differ in form from release to release."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from slotsim.backend.sglang.census.extras import refuse_undeclared
from slotsim.backend.sglang.model.storage import Array, on_host

_KNOWN_QUEUES = {
    "free_group",
    "full_free_group",
    "swa_free_group",
    "swa_page_ids_group",
    "free_page_ids_group",
    "free_page_reps_group",
    "is_not_in_free_group",
}


def queued_pages(allocator: Any) -> list[Array]:
    size = allocator.page_size
    queued = _queued(allocator, "free_group", size)
    queued += _queued(allocator, "free_page_reps_group", size)
    return queued + _queued(allocator, "free_page_ids_group", 1)


def _queued(real: Any, name: str, page_size: int) -> list[Array]:
    """The pages in one of a free group's queues. Old releases leave a flushed queue filled."""
    queue: Sequence[torch.Tensor] | None = getattr(real, name, None)
    if not queue or getattr(real, "is_not_in_free_group", False):
        return []
    return [_pages(on_host(ids), page_size) for ids in queue]


def _pages(token_ids: Array, page_size: int) -> Array:
    return token_ids.astype(np.int64) if page_size == 1 else np.unique(token_ids // page_size)


def queued_full(outer: Any) -> list[Array]:
    size = outer.page_size
    return _queued(outer, "free_group", size) + _queued(outer, "full_free_group", size)


def queued_window(outer: Any) -> list[Array]:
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


def refuse_unknown_queues(real: Any) -> None:
    for name in vars(real):
        if name.endswith("_group") and name not in _KNOWN_QUEUES:
            refuse_undeclared(name, type(real).__name__)

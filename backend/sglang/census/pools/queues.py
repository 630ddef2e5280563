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
    "full_page_reps_group",
    "swa_free_group",
    "swa_page_ids_group",
    "free_page_ids_group",
    "free_page_reps_group",
    "is_not_in_free_group",
}


def queued_pages(allocator: Any) -> list[Array]:
    size = allocator.page_size
    pages = queued(allocator, "free_group", size)
    pages += queued(allocator, "free_page_reps_group", size)
    return pages + queued(allocator, "free_page_ids_group", 1)


def queued(real: Any, name: str, page_size: int) -> list[Array]:
    """The pages in one of a free group's queues. Old releases leave a flushed queue filled."""
    queue: Sequence[torch.Tensor] | None = getattr(real, name, None)
    if not queue or getattr(real, "is_not_in_free_group", False):
        return []
    return [pages_of(on_host(ids), page_size) for ids in queue]


def pages_of(token_ids: Array, page_size: int) -> Array:
    return token_ids.astype(np.int64) if page_size == 1 else np.unique(token_ids // page_size)


def queued_full(outer: Any) -> list[Array]:
    size = outer.page_size
    return queued(outer, "free_group", size) + queued(outer, "full_free_group", size)


def refuse_unknown_queues(real: Any) -> None:
    for name in vars(real):
        if name.endswith("_group") and name not in _KNOWN_QUEUES:
            refuse_undeclared(name, type(real).__name__)

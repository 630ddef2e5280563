"""Where a runner's tensors are, and how the ids that requests and the tree hold lead into them."""

from functools import cached_property
from typing import Any

from slotsim.backend.sglang.model.storage import Array, KeyValues, Route, Table, on_host

DRAFT_KV, WINDOW_MAPPING = "draft-kv", "swa-mapping"


class Layout:
    """Each pool has tensors of its own, and an id is a row. A feature may bring another layout."""

    def __init__(self, runner: Any) -> None:
        self.runner = runner

    @classmethod
    def is_in(cls, runner: Any) -> bool:
        return True

    def full_attention(self) -> KeyValues:
        runner, pool = self.runner, self.runner.token_to_kv_pool
        ranks = runner.token_to_kv_pool_allocator.page_size // runner.page_size
        name = DRAFT_KV if runner.is_draft_worker else "kv"
        return KeyValues(getattr(pool, "full_kv_pool", pool), name, ranks)

    def attended(self, kv: KeyValues, batch: Any, prefixes: list[Array]) -> list[int]:
        """What full attention makes of each request's prefix, given as its `kv` slots."""
        return [kv.attend(ids) for ids in prefixes]

    def has_window(self) -> bool:
        return getattr(self.runner.token_to_kv_pool, "swa_kv_pool", None) is not None

    def window(self) -> KeyValues:
        return KeyValues(self.runner.token_to_kv_pool.swa_kv_pool, "swa")

    def window_ids(self, slot_ids: Array, *, clipped: bool = False) -> Array:
        """The `swa` slots that these `kv` slots map to, with 0 for none."""
        return self._mapping.read_clipped(slot_ids) if clipped else self._mapping.entries(slot_ids)

    @cached_property
    def _mapping(self) -> Table:
        allocator = self.runner.token_to_kv_pool_allocator
        return Table(allocator.full_to_swa_index_mapping, WINDOW_MAPPING)

    def states(self) -> tuple[str, Route | None]:
        """The name of the states' rows, and what leads to them."""
        return "mamba", None

    def written(self, batch: Any) -> Array:
        """The `kv` slot of each new token of a forward."""
        return on_host(batch.out_cache_loc)


KINDS: list[type[Layout]] = [Layout]
"""The last that fits a runner is its layout."""


def layout_of(runner: Any) -> Layout:
    return next(kind for kind in reversed(KINDS) if kind.is_in(runner))(runner)

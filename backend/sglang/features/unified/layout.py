"""Reach SGLang's tensors through the page tables, as its attention kernels do."""

import functools
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from slotsim.backend.operations import Space
from slotsim.backend.sglang import device
from slotsim.backend.sglang.features.unified.bands import Band, is_unified, real_bands
from slotsim.backend.sglang.model.layout import Layout
from slotsim.backend.sglang.model.storage import Array, KeyValues, Route, Table, on_host


class UnifiedLayout(Layout):
    def __init__(self, runner: Any) -> None:
        super().__init__(runner)
        self._outer = runner.token_to_kv_pool_allocator
        self._bands = {pool: Band(real) for pool, real in real_bands(self._outer).items()}

    @classmethod
    def is_in(cls, runner: Any) -> bool:
        return is_unified(runner.token_to_kv_pool_allocator)

    def full_attention(self) -> KeyValues:
        pool = self.runner.token_to_kv_pool
        if self.runner.is_draft_worker:  # Its KV is a part of the target's pages.
            return self._key_values(getattr(pool, "_owner_view", pool), "kv")
        if hasattr(self._outer, "views"):
            return self._key_values(self._outer.views[self._outer.roles.owner], "kv")
        return self._key_values(pool.full_kv_pool, "kv")

    def has_window(self) -> bool:
        return "swa" in self._bands

    def window(self) -> KeyValues:
        if hasattr(self._outer, "views"):
            return self._key_values(self._outer.views[self._outer.roles.window], "swa")
        return self._key_values(self.runner.token_to_kv_pool.swa_kv_pool, "swa")

    def window_ids(self, slot_ids: Array, *, clipped: bool = False) -> Array:
        """A window has the ids of `kv`, for as long as its own table binds them."""
        band = self._bands["swa"]
        pages = band.page_of_id().take(slot_ids // band.real.page_size, mode="clip")
        return np.where(pages > 0, slot_ids, 0)

    def states(self) -> tuple[str, Route]:
        return self._way("mamba", 1)

    def _way(self, pool: str, page_rows: int) -> tuple[str, Route]:
        """Compaction moves pages under their ids, so races are told by physical rows."""
        band, spaces = self._bands[pool], device.current().lanes.races.spaces
        rows, entries = f"{pool}-physical", f"{pool}-pages"
        name = f"draft-{rows}" if self.runner.is_draft_worker else rows
        spaces[name], spaces[entries] = Space(rows, page_rows), Space(pool, 1, "the page table")
        table = Table(band.page_table(), entries)
        return name, functools.partial(_rows, band, table, page_rows)

    def written(self, batch: Any) -> Array:
        """From 0.5.19 a batch has physical rows, so the write goes to whichever id has them now."""
        rows, band = on_host(batch.out_cache_loc), self._bands["kv"]
        if not any(hasattr(self.runner, each) for each in ("runner_ids", "kv_index_translator")):
            return rows
        pages, offsets = np.divmod(rows, rows_per_page(band))
        ids: Array = np.maximum(band.id_of_page()[pages], 0) * band.real.page_size + offsets
        return ids

    def _key_values(self, view: Any, pool: str) -> KeyValues:
        band = self._bands[pool]
        page_rows = rows_per_page(band)
        if hasattr(view, "k_buffer") and view.k_buffer[0].dim() == 4:
            page_rows = view.k_buffer[0].stride(0) // view.k_buffer[0].stride(1)
            keys, values = (
                _flattened(each[0], page_rows) for each in (view.k_buffer, view.v_buffer)
            )
            view = SimpleNamespace(k_buffer=[keys], v_buffer=[values])
        name, route = self._way(pool, page_rows)
        return KeyValues(view, name, route=route)


def _rows(band: Band, table: Table, page_rows: int, slot_ids: Array) -> Array:
    """An id that is not bound leads to the sink, as in SGLang's own translation."""
    ids, offsets = np.divmod(slot_ids, band.real.page_size)
    table.note(ids)
    rows: Array = np.maximum(band.page_of_id().take(ids, mode="clip"), 0) * page_rows + offsets
    return rows


def rows_per_page(band: Band) -> int:
    """Up to 0.5.21 a page has a block of rows for each layer's keys, and one for its values."""
    return int(band.real.page_size * getattr(band.real, "kernel_page_multiplier", 1))


def _flattened(paged: torch.Tensor, page_rows: int) -> torch.Tensor:
    """0.5.18 indexes by page and offset. These are the same bytes, by row."""
    row_count = (len(paged) - 1) * page_rows + paged.shape[1]
    return paged.as_strided((row_count, *paged.shape[2:]), paged.stride()[1:])

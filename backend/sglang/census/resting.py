"""The rows of holders that are not read at every step are compared with their last reading."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from slotsim.backend.sglang.census.holders import Holder
from slotsim.backend.sglang.model.storage import Array, Cells


class RestingRows:
    """So a write to the token table or the window's mapping shows at once, whoever made it."""

    def __init__(
        self, table: torch.Tensor, page_tokens: int, mapping: Callable[[Array], Array] | None
    ) -> None:
        self._table, self._width = Cells(table.view(-1)), table.shape[1]
        self._page_tokens, self._mapping = page_tokens, mapping
        self.clear()

    def clear(self) -> None:
        self._holders: dict[int, tuple[str, int]] = {}
        """By row, with how much of it is watched."""
        self._cells: Array = np.empty(0, np.int64)
        self._last = self._read(self._cells)

    def watch(self, holders: Sequence[Holder]) -> None:
        """These have just been read. A row stays watched until `clear`, whoever has it next."""
        added = []
        for each in holders:
            if each.row is not None:
                _, watched = self._holders.get(each.row, ("", 0))
                end = min(
                    -(-each.allocated_tokens // self._page_tokens) * self._page_tokens, self._width
                )
                self._holders[each.row] = f"{each.party} {each.name}", max(watched, end)
                if end > watched:
                    added.append(
                        each.row * self._width + np.arange(watched, end, self._page_tokens)
                    )
        if added:
            cells = np.concatenate(added)
            self._cells = np.concatenate([self._cells, cells])
            self._last = np.concatenate([self._last, self._read(cells)], axis=1)

    def written(self) -> set[str]:
        """The holders whose rows have changed since this was last asked."""
        last, self._last = self._last, self._read(self._cells)
        if not np.count_nonzero(differs := last != self._last):
            return set()
        rows = np.unique(self._cells[differs.any(axis=0)] // self._width)
        return {self._holders[row][0] for row in rows.tolist()}

    def _read(self, cells: Array) -> Array:
        ids = self._table.read_clipped(cells)
        return ids[None] if self._mapping is None else np.stack([ids, self._mapping(ids)])

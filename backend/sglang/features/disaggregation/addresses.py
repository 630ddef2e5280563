"""Which slots lie under the addresses of a write, by the tables that a server has registered."""

import bisect
from collections.abc import Iterable
from typing import Any, NamedTuple

from slotsim.backend.sglang import source

_STATE_POOLS = {"MAMBA": "mamba", "SWA": "swa"}


class _Buffer(NamedTuple):
    start: int
    size: int
    item_size: int
    pool: str


class Addresses:
    def __init__(self, tables: Any) -> None:
        """`tables` is SGLang's `KVArgs`. An item is a page, a state or a metadata entry."""
        columns: list[tuple[Any, ...]] = [
            ("kv", tables.kv_data_ptrs, tables.kv_data_lens, tables.kv_item_lens),
            ("meta", tables.aux_data_ptrs, tables.aux_data_lens, tables.aux_item_lens),
        ]
        states = (tables.state_data_ptrs, tables.state_data_lens, tables.state_item_lens)
        for kind, *state in zip(tables.state_types, *states, strict=True):
            if kind.name not in _STATE_POOLS:
                raise source.unknown_layout(f"it transfers a state of the kind {kind.name}")
            columns.append((_STATE_POOLS[kind.name], *state))
        self._buffers = sorted(
            _Buffer(start, size, item_size, pool)
            for pool, *column in columns
            for start, size, item_size in zip(*column, strict=True)
            if size
        )
        self._starts = [each.start for each in self._buffers]

    def ids_under(self, blocks: Iterable[tuple[int, int]]) -> dict[str, list[int]] | None:
        """By pool, for each block's address and length. None if one is outside every buffer."""
        found: dict[str, set[int]] = {}
        for address, length in blocks:
            buffer = self._buffers[bisect.bisect_right(self._starts, address) - 1]
            offset = address - buffer.start
            if not 0 <= offset <= buffer.size - length:
                return None
            last = (offset + length - 1) // buffer.item_size
            found.setdefault(buffer.pool, set()).update(range(offset // buffer.item_size, last + 1))
        return {pool: sorted(ids) for pool, ids in found.items()}

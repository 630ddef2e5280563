"""A layer that reads only its window, through the mapping from `kv` slots to `swa` slots."""

from typing import Any

from slotsim.backend.sglang.model.layers import Computed, Layer
from slotsim.backend.sglang.model.storage import Array, Cells, KeyValues, full_attention
from slotsim.tokens import MODULUS


class WindowLayer(Layer):
    def __init__(self, runner: Any, reached: set[str]) -> None:
        super().__init__(runner, reached)
        self._kv = full_attention(runner)
        self._window = KeyValues(runner.token_to_kv_pool.swa_kv_pool)
        self._mapping = Cells(runner.token_to_kv_pool_allocator.full_to_swa_index_mapping)

    @classmethod
    def is_in(cls, runner: Any) -> bool:
        return getattr(runner.token_to_kv_pool, "swa_kv_pool", None) is not None

    def read(self, batch: Any, prefixes: list[Array], seeds: list[int]) -> list[int]:
        """The window's tokens count as its own slots have them, in place of their `kv` slots."""
        windows = (ids[-self.runner.sliding_window_size :] for ids in prefixes)
        return [
            (seed + self._window.attend(self._mapping.read(ids)) - self._kv.attend(ids)) % MODULUS
            for seed, ids in zip(seeds, windows, strict=True)
        ]

    def write(self, batch: Any, computed: Computed) -> None:
        self._window.write(self._mapping.read(computed.slot_ids), computed.hashes, computed.terms)

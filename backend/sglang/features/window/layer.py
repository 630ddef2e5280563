"""A layer that reads only its window, through the mapping from `kv` slots to `swa` slots."""

from typing import Any

from slotsim.backend.sglang.model.layers import Computed, Layer
from slotsim.backend.sglang.model.layout import layout_of
from slotsim.backend.sglang.model.storage import Array
from slotsim.tokens import MODULUS


class WindowLayer(Layer):
    def __init__(self, runner: Any, reached: set[str]) -> None:
        super().__init__(runner, reached)
        layout = layout_of(runner)
        self._kv, self._window = layout.full_attention(), layout.window()
        self._mapped = layout.window_ids

    @classmethod
    def is_in(cls, runner: Any) -> bool:
        return layout_of(runner).has_window()

    def read(self, batch: Any, prefixes: list[Array], seeds: list[int]) -> list[int]:
        """The window's tokens count as its own slots have them, in place of their `kv` slots."""
        windows = (ids[-self.runner.sliding_window_size :] for ids in prefixes)
        return [
            (seed + self._window.attend(self._mapped(ids)) - self._kv.attend(ids)) % MODULUS
            for seed, ids in zip(seeds, windows, strict=True)
        ]

    def write(self, batch: Any, computed: Computed) -> None:
        self._window.write(self._mapped(computed.slot_ids), computed.hashes, computed.terms)

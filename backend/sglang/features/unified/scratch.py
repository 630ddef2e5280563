"""The page in which a verify keeps a request's state after each draft, until one is committed."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from slotsim.backend.sglang.features.unified.bands import Band, real_bands
from slotsim.backend.sglang.model.forward import IllegalAccess
from slotsim.backend.sglang.model.layers import Computed, Layer
from slotsim.backend.sglang.model.storage import Array, on_host


class ScratchLayer(Layer):
    """The stand-in keeps those states in its own record, but needs the page as a kernel does."""

    def __init__(self, runner: Any, reached: set[str]) -> None:
        super().__init__(runner, reached)
        self._band = Band(real_bands(runner.token_to_kv_pool_allocator)["req"])
        self._pages: Array = np.empty(0, dtype=np.int64)

    @classmethod
    def is_in(cls, runner: Any) -> bool:
        return "req" in real_bands(runner.token_to_kv_pool_allocator)

    def read(self, batch: Any, prefixes: list[Array], seeds: list[int]) -> list[int]:
        return seeds

    def write(self, batch: Any, computed: Computed) -> None:
        if batch.forward_mode.is_target_verify():
            rows = on_host(batch.req_pool_indices)
            self._pages = self._band.page_of_id()[rows]
            if len(lacking := rows[self._pages < 0]):
                raise IllegalAccess(f"req slot {lacking[0]} has no page for the states of a verify")

    def forward_state_slots(self, *_: object, **__: object) -> Any:
        return SimpleNamespace(request_units=torch.from_numpy(self._pages))

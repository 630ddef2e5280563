"""That model's configuration, its one pool, and what its layers read."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import Holder
from slotsim.backend.sglang.census.pools.pages import ONLY_WINDOWS, KvPool
from slotsim.backend.sglang.census.pools.queues import queued
from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.features.output_window import SWITCH, clash
from slotsim.backend.sglang.features.window.feature import Window, attention_backend
from slotsim.backend.sglang.model import layout
from slotsim.backend.sglang.model.configs import model_folder
from slotsim.backend.sglang.model.storage import Array, KeyValues
from slotsim.errors import Unsupported
from slotsim.invariants.holds import Hold
from slotsim.scenarios.settings import Config, Sim


class PromptAndWindow(layout.Layout):
    def __init__(self, runner: Any) -> None:
        super().__init__(runner)
        self._prompt_tokens: dict[int, int] = {}
        """By row: where its last prefill ended."""

    @classmethod
    def is_in(cls, runner: Any) -> bool:
        return source.is_a(runner.token_to_kv_pool_allocator, ONLY_WINDOWS)

    def full_attention(self) -> KeyValues:
        return KeyValues(self.runner.token_to_kv_pool.swa_kv_pool, "kv")

    def has_window(self) -> bool:
        return False

    def attended(self, kv: KeyValues, batch: Any, prefixes: list[Array]) -> list[int]:
        rows = batch.req_pool_indices.tolist()
        if batch.forward_mode.is_extend():
            self._prompt_tokens.update(zip(rows, batch.seq_lens.tolist(), strict=True))
        sums = []
        for row, ids in zip(rows, prefixes, strict=True):
            end, start = self._prompt_tokens[row], len(ids) - self.runner.sliding_window_size
            if start <= end:
                sums.append(kv.attend(ids))
                continue
            # The tokens between the two count as the difference of the hashes at their ends.
            before, after = kv.hashes(ids[[end - 1, start]]).tolist()
            sums.append(kv.attend(ids[:end]) + after - before + kv.attend(ids[start + 1 :]))
        return sums


class PromptAndWindowPool(KvPool):
    """A row keeps the ids that have left its window, though they have gone back."""

    @classmethod
    def allocator_of(cls, scheduler: Any) -> Any:
        outer = scheduler.token_to_kv_pool_allocator
        return outer.swa_attn_allocator if source.is_a(outer, ONLY_WINDOWS) else None

    def set_aside(self) -> list[Hold]:
        return self.deferred(queued(self.scheduler.token_to_kv_pool_allocator, "free_group", 1))

    def rows(self, holders: Sequence[Holder]) -> list[tuple[Holder, Array, int]]:
        (window,) = self.scheduler.token_to_kv_pool_allocator.window_pool_names()
        found = []
        for holder, slot_ids, borrowed in super().rows(holders):
            # It still needs the window of its next forward, whatever SGLang's cursor says.
            needed = max(len(slot_ids) - self.runner.sliding_window_size, 0)
            cursor = holder.record.get_evicted_seqlen(window)
            gone = slice(holder.record.window_dead_lo(1), min(cursor, needed))
            found.append((holder, np.delete(slot_ids, gone), borrowed))
        return found


class OutputWindow(Feature):
    pools = (PromptAndWindowPool,)

    @staticmethod
    def install() -> None:
        layout.KINDS.append(PromptAndWindow)

    @staticmethod
    def lacked_keys() -> set[str]:
        """Until 1.0.1, a request's record did not say which of its ids had gone back this way."""
        record = getattr(source.module("managers.req"), "ReqKvInfo", None)
        return set() if hasattr(record, "shield_window_prefill") else {SWITCH}

    @staticmethod
    def keywords(sim: Sim, config: Config, device: str) -> dict[str, Any]:
        if not sim.output_window:
            return {}
        if OutputWindow.lacked_keys():
            raise Unsupported(f"{SWITCH} runs from SGLang 1.0.1.", ("sim", SWITCH))
        if needed := clash(msgspec.structs.asdict(sim) | config):
            raise Unsupported(f"{SWITCH} needs {needed}.", ("sim", SWITCH))
        mixed = Window.models["swa"]
        layers = {"layer_types": ["sliding_attention"] * 2, "reads_whole_prompt": True}
        kind = replace(mixed, config=lambda *given: {**mixed.config(*given), **layers})
        path = model_folder(kind, sim, config)
        return {"model_path": path, "attention_backend": attention_backend(device)}


FEATURE = OutputWindow

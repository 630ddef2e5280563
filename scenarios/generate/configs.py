"""Draw a configuration that an engine will start with, its pools at or just above their minimum.

Handovers go wrong on the paths that run when something is short, and a roomy pool never takes them.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from slotsim.scenarios.generate.dice import Dice
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.settings import CONFIG_TYPES, Config, Sim, slots_per_request
from slotsim.scenarios.validate import SIM_KEYS

_MAMBA_KEYS = (
    "mamba_radix_cache_strategy",
    "mamba_track_interval",
    "max_mamba_cache_size",
    "enable_int8_mamba_checkpoint",
    "skip_decode_lock",
)

_SGLANG_CHOICES: dict[str, tuple[int, Sequence[Any]]] = {
    "schedule_policy": (20, ("lpm",)),
    "schedule_conservativeness": (35, (0.0,)),
    "radix_eviction_policy": (8, ("lfu",)),
    "prefill_max_requests": (5, (1, 2)),
    "hybrid_cache_checkpoints_level": (50, (3,)),
    "mamba_max_states_per_path": (8, (1, 2)),
}
"""SGLang's own arguments: how often in 100 each is set, and to what."""


def draw_settings(dice: Dice, space: Space) -> tuple[Sim, Config]:
    draft = _Draft(dice, space)
    draft.draw()
    ours = {key: value for key, value in draft.values.items() if key in SIM_KEYS}
    return Sim(**ours), {key: value for key, value in draft.values.items() if key not in ours}


class _Draft:
    """Settings drawn one by one, each to suit those that are held or drawn already."""

    def __init__(self, dice: Dice, space: Space) -> None:
        self.values: dict[str, Any] = dict(space.held)
        self._dice = dice
        self._space = space

    def draw(self) -> None:
        model = self._choose("model", self._models()) or "mamba"
        self._draw_scheduling()
        # A session keeps its request row between turns, so with one row little else can happen.
        alone = 1 if self.values.get("enable_streaming_session") else 4
        running = self._choose("max_running_requests", (1,) * alone + (2, 2, 2, 2, 3, 3, 4, 4)) or 4
        if model == "mamba":
            self._draw_strategy()
        page_size = self._draw_page_size()
        chunks = (2048, 2048, 256, 128, 128, 64, 64, 32, 96 if model == "mamba" else 16)
        self._choose("chunked_prefill_size", [math.lcm(chunk, page_size) for chunk in chunks])
        totals = (4096, 2048, 1024, 768, 512, 384, 256, *((192, 128) if model != "mamba" else ()))
        fitting = [max(total // page_size, 6) * page_size for total in totals]
        self._choose("max_total_tokens", fitting)
        if model == "mamba":
            self._draw_states(running, page_size)
        elif model == "swa":
            self._choose("sliding_window", (16, 16, 4, 8, 32, 64))
            self._choose("swa_full_tokens_ratio", (0.8, 1.0, 0.5))
        self._choose("tree_core", ("python", "python", *self._space.tree_cores))

    def _models(self) -> Sequence[str]:
        if any(key in self.values for key in _MAMBA_KEYS):
            return ("mamba",)
        if "sliding_window" in self.values or "swa_full_tokens_ratio" in self.values:
            return ("swa",)
        return ("mamba",) * 8 + ("swa",) * 3 + ("full",)

    def _draw_scheduling(self) -> None:
        sessions_percent = 80 if "open" in self._space.favoured else 22
        if "open" in self._space.events:
            self._sometimes("enable_streaming_session", sessions_percent)
        self._sometimes("enable_priority_scheduling", 15)
        self._sometimes("max_queued_requests", 8, (1, 2, 4))
        self._sometimes("max_uncached_tokens", 10, (32, 64, 100))
        if not self.values.get("enable_mixed_chunk"):
            self._sometimes("speculative_num_draft_tokens", 15, (4, 2, 3))
        if "speculative_num_draft_tokens" in self.values:
            drafts = self.values["speculative_num_draft_tokens"]
            count = self._dice.pick((0, 0, 1, 2, 3))  # With none, every draft is right.
            self._set("accept", lambda: tuple(self._dice.below(drafts) for _ in range(count)))
        else:
            self._sometimes("enable_mixed_chunk", 18)
        for key, (percent, choices) in _SGLANG_CHOICES.items():
            if key != "schedule_policy" or not self.values.get("enable_priority_scheduling"):
                self._sometimes(key, percent, choices)

    def _draw_strategy(self) -> None:
        no_overlap, slot_count = map(
            self.values.get, ("disable_overlap_schedule", "max_mamba_cache_size")
        )
        strategies = []
        if slot_count is None or slot_count >= 5 or no_overlap:
            strategies += ["extra_buffer"] * 3
        if not no_overlap:
            strategies += ["extra_buffer_lazy"] * 4
        if no_overlap is not False and self.values.get("page_size", 1) == 1:
            strategies += ["no_buffer"] * 2
        self._choose("mamba_radix_cache_strategy", strategies or ["extra_buffer"])
        self._sometimes("enable_int8_mamba_checkpoint", 10)
        self._sometimes("skip_decode_lock", 12)

    def _draw_page_size(self) -> int:
        strategy = self.values.get("mamba_radix_cache_strategy")
        if strategy not in ("no_buffer", "extra_buffer_lazy"):
            self._sometimes("disable_overlap_schedule", 30)
        multiples = [
            self.values.get(key, 0) for key in ("chunked_prefill_size", "mamba_track_interval")
        ]
        sizes = [
            size
            for size in ((1,) if strategy == "no_buffer" else (1, 1, 1, 1, 4, 16, 64))
            if all(max(multiple, 0) % size == 0 for multiple in multiples)
            and size * 4 <= max(self.values.get("max_total_tokens", 4096), 4)
        ]
        return int(self._choose("page_size", sizes) or 1)

    def _draw_states(self, running: int, page_size: int) -> None:
        intervals = (64, 64, 128, 128, 256)
        self._choose("mamba_track_interval", [math.lcm(each, page_size) for each in intervals])
        sim = Sim(skip_decode_lock=self.values.get("skip_decode_lock", False))
        config = {key: value for key, value in self.values.items() if key in CONFIG_TYPES}
        least = slots_per_request(sim, config) * running
        self._choose("max_mamba_cache_size", [least + spare for spare in (0, 0, 0, 0, 1, 2, 8)])

    def _set(self, key: str, draw: Callable[[], Any]) -> Any:
        if key not in self.values and key in self._space.keys:
            self.values[key] = draw()
        return self.values.get(key)

    def _choose(self, key: str, choices: Sequence[Any]) -> Any:
        return self._set(key, lambda: self._dice.pick(choices))

    def _sometimes(self, key: str, percent: int, choices: Sequence[Any] = (True,)) -> None:
        if key not in self.values and key in self._space.keys and self._dice.chance(percent):
            self._choose(key, choices)

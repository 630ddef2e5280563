"""Draw a configuration that an engine will start with, its pools at or just above their minimum.

Handovers go wrong on the paths that run when something is short, and a roomy pool never takes them.
"""

import math
from collections.abc import Callable, Sequence

from slotsim.backend.shared.defaults import crowd, slots_per_request
from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.settings import AUTO, CONFIG_TYPES, Sim, pools_of

_MAMBA_KEYS = (
    "mamba_radix_cache_strategy",
    "mamba_track_interval",
    "max_mamba_cache_size",
    "enable_int8_mamba_checkpoint",
    "skip_decode_lock",
)


def draw(draft: Draft, *, policies: Callable[[Draft], None] = lambda _: None) -> None:
    """`policies` draws an engine's own keys, once the model and its features are settled."""
    pools = pools_of(draft.choose("model", _models(draft)) or "mamba")
    has_states = "mamba" in pools
    _draw_features(draft)
    policies(draft)
    # A session keeps its request row between turns, so with one row little else can happen.
    alone = 1 if draft.values.get("enable_streaming_session") else 4
    draft.choose("max_running_requests", (1,) * alone + (2, 2, 2, 2, 3, 3, 4, 4))
    if has_states:
        _draw_strategy(draft)
    page_size = _draw_page_size(draft)
    chunks = (2048, 2048, 256, 128, 128, 64, 64, 32, 96 if has_states else 16)
    draft.choose("chunked_prefill_size", [math.lcm(chunk, page_size) for chunk in chunks])
    totals = (4096, 2048, 1024, 768, 512, 384, 256, *((192, 128) if not has_states else ()))
    draft.choose("max_total_tokens", [max(total // page_size, 6) * page_size for total in totals])
    if has_states:
        _draw_states(draft, crowd(draft.values), page_size)
    if "swa" in pools:
        draft.choose("sliding_window", (16, 16, 4, 8, 32, 64))
        draft.choose("swa_full_tokens_ratio", (0.8, 1.0, 0.5))


def _models(draft: Draft) -> Sequence[str]:
    if any(key in draft.values for key in _MAMBA_KEYS):
        return ("mamba",)
    if "sliding_window" in draft.values or "swa_full_tokens_ratio" in draft.values:
        return ("swa",)
    return ("mamba",) * 8 + ("swa",) * 3 + ("full",)


def _draw_features(draft: Draft) -> None:
    if "open" in draft.events:
        draft.sometimes("enable_streaming_session", 80 if "open" in draft.favoured else 22)
    draft.sometimes("enable_priority_scheduling", 15)
    draft.sometimes("max_queued_requests", 8, (1, 2, 4))
    draft.sometimes("max_uncached_tokens", 10, (32, 64, 100))
    if not draft.values.get("enable_mixed_chunk"):
        draft.sometimes("speculative_num_draft_tokens", 15, (4, 2, 3))
    if drafts := draft.values.get("speculative_num_draft_tokens"):
        count = draft.dice.pick((0, 0, 1, 2, 3))  # With none, every draft is right.
        draft.set("accept", lambda: tuple(draft.dice.below(drafts) for _ in range(count)))
    else:
        draft.sometimes("enable_mixed_chunk", 18)


def _draw_strategy(draft: Draft) -> None:
    no_overlap = draft.values.get("disable_overlap_schedule")
    slot_count = draft.values.get("max_mamba_cache_size")
    strategies = []
    if slot_count in (None, AUTO) or slot_count >= 5 or no_overlap:
        strategies += ["extra_buffer"] * 3
    if not no_overlap:
        strategies += ["extra_buffer_lazy"] * 4
    if no_overlap is not False and draft.values.get("page_size", 1) == 1:
        strategies += ["no_buffer"] * 2
    draft.choose("mamba_radix_cache_strategy", strategies or ["extra_buffer"])
    draft.sometimes("enable_int8_mamba_checkpoint", 10)
    draft.sometimes("skip_decode_lock", 12)


def _draw_page_size(draft: Draft) -> int:
    strategy = draft.values.get("mamba_radix_cache_strategy")
    if strategy not in ("no_buffer", "extra_buffer_lazy"):
        draft.sometimes("disable_overlap_schedule", 30)
    keys = ("chunked_prefill_size", "mamba_track_interval")
    sizes = [
        size
        for size in ((1,) if strategy == "no_buffer" else (1, 1, 1, 1, 4, 16, 64))
        if all(max(draft.values.get(key, 0), 0) % size == 0 for key in keys)
        and size * 4 <= max(draft.values.get("max_total_tokens", 4096), 4)
    ]
    return int(draft.choose("page_size", sizes) or 1)


def _draw_states(draft: Draft, running: int, page_size: int) -> None:
    intervals = (64, 64, 128, 128, 256)
    draft.choose("mamba_track_interval", [math.lcm(each, page_size) for each in intervals])
    sim = Sim(skip_decode_lock=draft.values.get("skip_decode_lock", False))
    config = {key: value for key, value in draft.values.items() if key in CONFIG_TYPES}
    least = slots_per_request(sim, config) * running
    draft.choose("max_mamba_cache_size", [least + spare for spare in (0, 0, 0, 0, 1, 2, 8)])

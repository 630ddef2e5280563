"""Draw a configuration that an engine will start with, its pools at or just above their minimum.

Handovers go wrong on the paths that run when something is short, and a roomy pool never takes them.
"""

import math
from collections.abc import Callable, Sequence

from slotsim.backend.shared import sizes, tiers
from slotsim.backend.shared.defaults import page_tokens
from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.settings import AUTO, has_host_cache, pools_of

MODELS = ("mamba",) * 8 + ("swa",) * 3 + ("full",)
"""Those that every backend has."""

KEYS_OF = {
    "mamba": (
        "mamba_radix_cache_strategy",
        "mamba_track_interval",
        "max_mamba_cache_size",
        "mamba_full_memory_ratio",
        "enable_int8_mamba_checkpoint",
        "skip_decode_lock",
    ),
    "swa": ("sliding_window", "swa_full_tokens_ratio"),
}
"""By pool, the keys that only a model with that pool reads."""


def draw(
    draft: Draft,
    *,
    models: Sequence[str] = MODELS,
    policies: Callable[[Draft], None] = lambda _: None,
) -> None:
    """`policies` draws an engine's own keys, once the model and its features are settled."""
    if has_host_cache(draft.values) or draft.values.get("disaggregated"):
        models = list(dict.fromkeys(models))  # In a transfer, no kind has much less to get wrong.
    pools = pools_of(draft.choose("model", _suitable(draft, models)) or "mamba")
    has_states = "mamba" in pools
    tiers.draw(draft, pools)
    has_tiers = has_host_cache(draft.values)
    _draw_features(draft)
    policies(draft)
    # A session keeps its request row between turns, so with one row little else can happen.
    # Nor can a transfer then meet another request's work.
    has_transfers = has_tiers or draft.values.get("disaggregated")
    alone = 1 if draft.values.get("enable_streaming_session") or has_transfers else 4
    draft.choose("max_running_requests", (1,) * alone + (2, 2, 2, 2, 3, 3, 4, 4))
    if has_states:
        _draw_strategy(draft)
    page_size = _draw_page_size(draft)
    chunks: Sequence[int] = (2048, 2048, 256, 128, 128, 64, 64, 32, 96 if has_states else 16)
    if has_tiers:
        chunks = (2048, 256, *chunks[:-1])  # To fill a pool in tiny chunks would be the whole run.
    if has_states and page_tokens(draft.values) > page_size:
        # Under widened pages a chunk ends where a kernel has a state, so it cannot be shorter.
        chunks = [max(chunk, 64) for chunk in chunks]
    draft.choose("chunked_prefill_size", [math.lcm(chunk, page_size) for chunk in chunks])
    sizes.draw(draft, pools)


def _suitable(draft: Draft, models: Sequence[str]) -> Sequence[str]:
    """Those that have every pool which a held key speaks of, or failing that the first such."""
    for pool, keys in KEYS_OF.items():
        if any(key in draft.values for key in keys):
            models = [model for model in models if pool in pools_of(model)] or models
    return models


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
    if no_overlap is not False and page_tokens(draft.values) == 1:
        strategies += ["no_buffer"] * 2
    draft.choose("mamba_radix_cache_strategy", strategies or ["extra_buffer"])
    draft.sometimes("enable_int8_mamba_checkpoint", 10)
    draft.sometimes("skip_decode_lock", 12)


def _draw_page_size(draft: Draft) -> int:
    strategy = draft.values.get("mamba_radix_cache_strategy")
    if strategy not in ("no_buffer", "extra_buffer_lazy"):
        draft.sometimes("disable_overlap_schedule", 30)
    keys = ("chunked_prefill_size", "mamba_track_interval")
    # Servers widen pages of 64 tokens, so that a page is wider than a kernel's block.
    usual = (1, 1, 1, 1, 4, 16, 64) if page_tokens(draft.values) == 1 else (1, 4, 16, 64, 64, 64)
    choices = [
        size
        for size in ((1,) if strategy == "no_buffer" else usual)
        if all(max(draft.values.get(key, 0), 0) % size == 0 for key in keys)
        and size * 4 <= max(draft.values.get("max_total_tokens", 4096), 4)
    ]
    return int(draft.choose("page_size", choices) or 1)

"""The words by which code speaks of each feature, and the settings that switch it on."""

from collections.abc import Mapping
from typing import Any

from slotsim.backend.shared.draws import KEYS_OF
from slotsim.scenarios.generate.geometry import Theme
from slotsim.scenarios.settings import pools_of

_MAMBA = {"model": ("mamba",)}
_DRAFTS, _MIXED = "speculative_num_draft_tokens", "enable_mixed_chunk"
_STRATEGY = "mamba_radix_cache_strategy"

THEMES = {
    "speculation": Theme(r"spec\b|speculat|draft|verify|overshoot|accept", {_DRAFTS: (4, 2, 3)}),
    "lazy": Theme("lazy", _MAMBA | {_STRATEGY: ("extra_buffer_lazy",)}),
    "tracking": Theme(
        "ping pong|track|extra buffer", _MAMBA | {_STRATEGY: ("extra_buffer", "extra_buffer_lazy")}
    ),
    "int8": Theme("int8|quantiz", _MAMBA | {"enable_int8_mamba_checkpoint": (True,)}),
    "states": Theme("mamba|state slot|cow", _MAMBA),
    "window": Theme("swa|window", {"model": ("swa",)}),
    "sessions": Theme("session", {"enable_streaming_session": (True,)}, ("open",)),
    "priority": Theme("priority|preempt", {"enable_priority_scheduling": (True,)}),
    "mixed": Theme("mix", {_MIXED: (True,)}),
    "pages": Theme("page", {"page_size": (4, 16, 64)}),
    "queue": Theme("max queued", {"max_queued_requests": (1, 2)}),
}


def go_together(values: Mapping[str, Any]) -> bool:
    strategy, is_mamba = values.get(_STRATEGY), values.keys() & KEYS_OF["mamba"]
    return not (
        (values.get(_DRAFTS) and values.get(_MIXED))
        or (is_mamba and "mamba" not in pools_of(values.get("model", "mamba")))
        or (strategy == "no_buffer" and values.get("page_size", 1) != 1)
        or (strategy == "extra_buffer_lazy" and values.get("disable_overlap_schedule"))
    )

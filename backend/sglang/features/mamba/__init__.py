"""Models with linear-attention layers, where a request has a state in place of some of its KV."""

from typing import Any

from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.setting_types import Count, CountOrNoLimit, Factor, Size

POOLS = ("mamba", "checkpoint")
NO_TRACKING = "disable_mamba_decode_tracking"
"""It has no flag. Only a program that starts SGLang from Python can set it."""
SETTINGS: dict[str, Any] = {
    NO_TRACKING: bool,
    "hybrid_cache_checkpoints_level": Count,
    "int8_mamba_ckpt_size": Size,
    "mamba_full_memory_ratio": Factor,
    "mamba_max_states_per_path": CountOrNoLimit,
}


def draw(draft: Draft) -> None:
    draft.sometimes("hybrid_cache_checkpoints_level", 50, (3,))
    draft.sometimes("mamba_max_states_per_path", 8, (1, 2))

"""The ways of handing slots over that SGLang switches on by a variable, and by no argument."""

from collections.abc import Mapping
from typing import Any

from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.settings import has_host_cache, pools_of

EARLY_UNLOCK, HOST_ONLY = "early_window_unlock", "host_only_states"
VARIABLES = {
    EARLY_UNLOCK: (
        "SGLANG_OPT_RELEASE_PREFILL_SWA",
        "SGLANG_OPT_SWA_RELEASE_LEAF_LOCK_AFTER_WINDOW",
    ),
    HOST_ONLY: ("SGLANG_OPT_MAMBA_HOST_ONLY_CHECKPOINT",),
}
"""By the key of `[sim]`, with the newest name first."""


def go_together(values: Mapping[str, Any]) -> bool:
    return not (values.get(HOST_ONLY) and values.get("hicache_host_memory_mode") == "buffer_only")


def draw_last(draft: Draft) -> None:
    values, pools = draft.values, pools_of(draft.values.get("model", "mamba"))
    if "swa" in pools:
        draft.sometimes(EARLY_UNLOCK, 25)
    if "mamba" in pools and has_host_cache(values) and not values.get("disaggregated"):
        draft.sometimes(HOST_ONLY, 15)

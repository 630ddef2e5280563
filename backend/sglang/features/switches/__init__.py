"""The ways of handing slots over that SGLang switches on by a variable, and by no argument."""

from collections.abc import Mapping
from typing import Any

from slotsim.backend.sglang.features.store import BUFFER_ONLY, MODE
from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.settings import HOST_CACHE, has_host_cache, pools_of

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
    pools = pools_of(values.get("model", "swa+mamba"))
    lacks_host = values.get(HOST_CACHE) is False or values.get(MODE) == BUFFER_ONLY
    is_barred = lacks_host or any(
        map(values.get, ("enable_int8_mamba_checkpoint", "disaggregated"))
    )
    if values.get(HOST_ONLY) and (is_barred or "mamba" not in pools):
        return False
    return "swa" in pools or not values.get(EARLY_UNLOCK)


def draw_first(draft: Draft) -> None:
    if draft.values.get(HOST_ONLY):
        draft.set(HOST_CACHE, lambda: True)


def draw_last(draft: Draft) -> None:
    pools = pools_of(draft.values.get("model", "mamba"))
    if "swa" in pools:
        draft.sometimes(EARLY_UNLOCK, 25)
    if "mamba" in pools and has_host_cache(draft.values):
        draft.sometimes(HOST_ONLY, 15)

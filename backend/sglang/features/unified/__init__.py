"""Unified memory, where the pools share one buffer and an id is virtual: a table gives its page."""

from collections.abc import Mapping
from typing import Any

from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.generate.geometry import Theme

SWITCH = "enable_unified_memory"
POOLS = ("kv-physical", "swa-physical", "mamba-physical", "req-physical")
SETTINGS: dict[str, Any] = {SWITCH: bool}
CPU_ONLY = (SWITCH,)
THEMES = {
    "unified": Theme(
        r"unified (memory|sub pool|mamba|hybrid)|multi ended|\bband\b|compact|virtual|physical",
        {SWITCH: (True,)},
    ),
}


def go_together(values: Mapping[str, Any]) -> bool:
    return not values.get(SWITCH) or not (
        values.get("model") in ("full", "mla")
        or values.get("enable_int8_mamba_checkpoint")
        or (values.get("model") == "swa+mamba" and 0 < values.get("chunked_prefill_size", 0) < 64)
        or values.get("dcp_size", 1) > 1
        or values.get("speculative_eagle_topk", 1) > 1
        or values.get("speculative_algorithm") == "NGRAM"
    )


def draw_last(draft: Draft) -> None:
    values = draft.values
    has_ngrams = "speculative_num_draft_tokens" in values and "speculative_algorithm" not in values
    if go_together(values | {SWITCH: True}) and not has_ngrams:
        draft.sometimes(SWITCH, 20)

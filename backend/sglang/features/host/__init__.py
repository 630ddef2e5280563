"""The hierarchical cache: a second tier of pools on the host, and the copies to and from it."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta

from slotsim.backend.shared.tiers import RATIO, WRITE_POLICY
from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.settings import HOST_CACHE, pools_of

SWITCH = HOST_CACHE
IO, LAYOUT = "hicache_io_backend", "hicache_mem_layout"

POOLS = ("host-kv", "host-swa", "host-mamba")
SETTINGS: dict[str, Any] = {
    SWITCH: bool,
    RATIO: Annotated[float, Meta(gt=0, le=64)],
    WRITE_POLICY: Literal["write_through", "write_through_selective", "write_back"],
    IO: Literal["kernel", "direct"],
    LAYOUT: Literal["page_first", "page_first_direct", "layer_first"],
}
CPU_ONLY = (SWITCH,)


def go_together(values: Mapping[str, Any]) -> bool:
    if not values.get(SWITCH):
        return True
    model, layout = values.get("model", ""), values.get(LAYOUT, "page_first")
    is_direct = values.get(IO) == "direct"
    has_ranks = values.get("dcp_size", 1) > 1
    has_drafts = "speculative_num_draft_tokens" in values
    return not (
        values.get("enable_int8_mamba_checkpoint")
        or values.get("disable_radix_cache")
        or layout == ("page_first" if is_direct else "page_first_direct")
        or (layout == "layer_first" and "mamba" in pools_of(model))
        or ((is_direct or has_drafts) and values.get("enable_unified_memory"))
        or (has_ranks and model != "" and "mla" not in model)
        or (has_ranks and has_drafts)
    )


def draw_last(draft: Draft) -> None:
    """SGLang changes a layout that its IO backend cannot copy, so the two are drawn together."""
    values = draft.values
    if not values.get(SWITCH):
        return
    ways = [("kernel", "layer_first"), ("direct", "page_first_direct"), ("direct", "layer_first")]
    held = {key: values[key] for key in (IO, LAYOUT) if key in values}
    options = [dict(zip((IO, LAYOUT), way, strict=True)) for way in ways]
    options = [way for way in options if way | held == way and go_together(values | way)]
    is_needed = bool(held) and not go_together(values)
    if options and (is_needed or draft.dice.below(100) < 20):
        for key, value in draft.dice.pick(options).items():
            draft.choose(key, (value,))

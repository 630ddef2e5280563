"""Draw vLLM's settings. Blocks are small and pools tight, so that a short run meets every edge."""

from collections.abc import Mapping
from typing import Any

from slotsim.backend.vllm.settings import (
    ASYNC,
    BATCH,
    BLOCK,
    BLOCKS,
    CACHING,
    CHUNKS,
    CONNECTOR,
    DRAFTS,
    HOST_BLOCKS,
    LENGTH,
    MATCH_UNIT,
    METHOD,
    OF_CONNECTOR,
    REQUESTS,
    RETENTION,
)
from slotsim.backend.vllm.translation import (
    USUAL_BLOCK_TOKENS,
    blocks_for,
    complete,
    implied,
    layers_of,
)
from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.generate.geometry import Theme
from slotsim.scenarios.settings import HOST_CACHE, Sim, pools_of

LONG_PREFILL = "long_prefill_token_threshold"
_JUNCTIONS = "enable_mamba_shared_prefix_checkpoint"
OF_STATES = (MATCH_UNIT, _JUNCTIONS, "mamba_cache_mode")
"""The arguments that only a model with Mamba layers reads."""

_MODELS = (*("full",) * 3, *("mamba",) * 8, *("swa",) * 4, "swa+mamba", "swa+mamba", "mla+mamba")
_MAMBA = {"model": ("mamba",)}

THEMES = {
    "speculation": Theme(r"spec\b|speculat|draft|lookahead", {DRAFTS: (1, 2, 3)}),
    "eagle": Theme("eagle|mtp", {METHOD: ("eagle",), DRAFTS: (1, 2)}),
    "states": Theme("mamba|state block", _MAMBA),
    "partial hits": Theme("partial|cow|match unit", _MAMBA | {MATCH_UNIT: (2,)}),
    "window": Theme("swa|sliding", {"model": ("swa",)}),
    "priority": Theme("priority", {"scheduling_policy": ("priority",)}),
    "async": Theme("async sched|placeholder|in flight|deferred", {ASYNC: (True,)}),
    "offloading": Theme("offload|connector", {"connector": ("offloading",)}),
    "simple offloading": Theme("simple|cpu block pool|connector", {"connector": ("simple",)}),
    "lazy offloading": Theme("lazy", {"connector": ("simple",), "lazy_offload": (True,)}),
}


def drafts_pass_a_block(values: Mapping[str, Any]) -> bool:
    """vLLM takes it that one verify passes at most one boundary of a Mamba block.

    It does not check, since on a GPU such a block has hundreds of tokens.
    """
    aligns = "mamba" in pools_of(values.get("model", "mamba")) and values.get(CACHING, True)
    return bool(aligns and values.get(DRAFTS, 0) >= values.get(BLOCK, USUAL_BLOCK_TOKENS))


def go_together(values: Mapping[str, Any]) -> bool:
    pools, connector = pools_of(values.get("model", "mamba")), values.get("connector")
    of_connector = values.keys() & CONNECTOR.keys()
    needs_cache = connector or values.keys() & {*OF_STATES, RETENTION}
    chunk_tokens = values.get(BLOCK, 1) * values.get("blocks_per_chunk", 1)
    return not (
        drafts_pass_a_block(values)
        or (MATCH_UNIT in values and pools != ("kv", "mamba"))
        or (MATCH_UNIT in values and values.get(BLOCK, 0) % values[MATCH_UNIT])
        or (values.keys() & OF_STATES and "mamba" not in pools)
        or (values.get(RETENTION) and (len(pools) == 1 or values[RETENTION] % chunk_tokens))
        or (connector and not of_connector <= OF_CONNECTOR[connector].keys())
        or (needs_cache and values.get(CACHING) is False)
        or ("mamba" in pools and values.get(CHUNKS) is False and values.get(CACHING, True))
    )


def draw(draft: Draft) -> None:
    """What is held under another name counts as drawn meanwhile, and is not written twice."""
    borrowed = dict(implied(draft.values).values())
    borrowed = {key: value for key, value in borrowed.items() if key not in draft.values}
    draft.values |= borrowed
    draft.go_together = go_together
    _draw_model(draft)
    _draw_speculation(draft)
    _draw_connector(draft)
    _draw_cache(draft)
    _draw_sizes(draft)
    _draw_scheduling(draft)
    for key in borrowed:
        del draft.values[key]


def tune(draft: Draft) -> None:
    values: dict[str, Any] = draft.values | dict(implied(draft.values).values())
    if values.get("cache_aware_admission_window"):
        draft.sometimes("cache_aware_admission_threshold", 40, (0.0,))
    least = values.get(REQUESTS, 4) * (values.get(DRAFTS, 0) + 1)
    if "mamba" in pools_of(values.get("model", "mamba")):
        # 0.26.0 needs room for a whole block, and checks that only of the batch's own limit.
        least = max(least, values.get(BLOCK, USUAL_BLOCK_TOKENS))
    if (fewer := values.get(BATCH, 0) * 3 // 4) > least:
        draft.sometimes("max_num_scheduled_tokens", 4, (fewer,))
    if values.get("model") == "swa" and not values.get(RETENTION):
        draft.sometimes("disable_hybrid_kv_cache_manager", 10)


def _draw_model(draft: Draft) -> None:
    pools = pools_of(draft.choose("model", _MODELS) or "mamba")
    block = draft.choose(BLOCK, (4, 4, 4, 8, 8, 16, 2)) or 16
    if len(pools) > 1:
        draft.sometimes("layer_ratio", 25, (2,))
    if "swa" in pools:
        windows = (2 * block, block, block + 1, block + 2, 2 * block + 1, 3 * block - 1, 4 * block)
        draft.choose("sliding_window", windows)


def _draw_speculation(draft: Draft) -> None:
    if METHOD in draft.values:
        draft.choose(DRAFTS, (1, 2, 3))
    draft.sometimes(DRAFTS, 40, (1, 2, 3, 3, 5))
    if width := draft.values.get(DRAFTS):
        draft.choose(METHOD, ("ngram", "eagle"))
        count = draft.dice.pick((0, 1, 2, 3, 4))
        draft.set("accept", lambda: tuple(draft.dice.below(width + 1) for _ in range(count)))


def _draw_connector(draft: Draft) -> None:
    values = draft.values
    if HOST_CACHE not in values:
        is_wanted = values.keys() & CONNECTOR.keys()
        draft.sometimes("connector", 100 if is_wanted else 45, ("offloading", "simple"))
    if values.get("connector") == "simple":
        draft.sometimes("lazy_offload", 35)
    elif values.get("connector") or values.get(HOST_CACHE):
        draft.sometimes("offload_prompt_only", 50, (False,))
        draft.sometimes("eviction_policy", 15, ("arc",))
        draft.sometimes("store_threshold", 6, (2,))
        draft.sometimes("blocks_per_chunk", 20, (2, 2, 3))


def _draw_cache(draft: Draft) -> None:
    block = draft.values.get(BLOCK, 16)
    draft.sometimes(CACHING, 6, (False,))
    # By default few states and windows stay cached, and hits on them are rare.
    draft.sometimes(RETENTION, 55, (block, block, block, 2 * block, 3 * block))
    units = [unit for unit in (2, block // 2, 1) if 0 < unit < block]
    draft.sometimes(MATCH_UNIT, 35, units)
    if MATCH_UNIT in draft.values:
        draft.sometimes(_JUNCTIONS, 30)


def _draw_sizes(draft: Draft) -> None:
    dice, values = draft.dice, draft.values
    sim = Sim(**{key: values[key] for key in ("model", "layer_ratio") if key in values})
    block, layer_count = values.get(BLOCK, 16), len(layers_of(sim))
    if not values.keys() & {BLOCKS, "max_total_tokens", "max_mamba_cache_size"}:
        length = draft.choose(LENGTH, [block * count for count in (16, 12, 8, 16, 24)])
        least = blocks_for(sim, {BLOCK: block} | values, length or 16 * block)
        draft.set(BLOCKS, lambda: least + dice.pick((8, 0, 1, 3, 3, 20, 40)))
    if values.get("connector") or values.get(HOST_CACHE):
        count = int(complete(sim, values)[BLOCKS])
        sizes = [2 * count, 4 * count, count, count // 2 + 1, 4 * layer_count]
        if values.get("lazy_offload") and dice.chance(90):  # A smaller host only thrashes.
            sizes = sizes[:2]
        if "hicache_ratio" not in values:
            draft.choose(HOST_BLOCKS, sizes)


def _draw_scheduling(draft: Draft) -> None:
    values = draft.values
    block, width = values.get(BLOCK, 16), values.get(DRAFTS, 0) + 1
    if "max_running_requests" not in values:
        counts = [each for each in (4, 2, 4, 8, 1, 3) if each <= values.get(BATCH, each)]
        draft.choose(REQUESTS, counts)
    running = values.get(REQUESTS, 4)
    draft.sometimes(CHUNKS, 0 if BATCH in values else 4, (False,))
    if values.get(CHUNKS, True):
        batches = (8 * block, 2 * block, 3 * block, 4 * block, block, 2 * block + 3, 64 * block)
        draft.choose(BATCH, [max(each, running * width + 1) for each in batches])
        if values.get(LENGTH, 0) > 3 * block:
            draft.sometimes(LONG_PREFILL, 12, (block, 2 * block, block + 1, 3 * block))
    if values.get(LONG_PREFILL):
        draft.sometimes("long_prefill_token_threshold_adaptive", 20)
    if draft.choose(ASYNC, (True, True, False)):
        draft.sometimes("async_scheduling_depth", 12, (3,))
    draft.sometimes("scheduling_policy", 35, ("priority",))
    draft.sometimes("scheduler_reserve_full_isl", 25, (False,))
    draft.sometimes("watermark", 5, (0.1, 0.3))
    draft.sometimes("prefill_schedule_interval", 5, (2, 3))
    draft.sometimes("max_num_active_seqs", 4, (max(running // 2, 1),))
    if values.get("scheduling_policy") != "priority":
        draft.sometimes("cache_aware_admission_window", 8, (2, 4))
    if values.get("connector"):
        draft.sometimes("max_num_inflight_kv_loads", 8, (1, 2))
        draft.sometimes("max_async_kv_loads_per_step", 5, (1,))

"""The allow-list of vLLM's arguments: those whose blocks slotsim can check."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from slotsim.scenarios.limits import MAX_PROMPT_TOKENS, MAX_RUNNING_REQUESTS
from slotsim.scenarios.options import TIMEOUTS
from slotsim.scenarios.setting_types import Count, Factor, Size
from slotsim.scenarios.settings import CONFIG_TYPES, HOST_CACHE

DEVICE_POOL, HOST_POOL = "kv", "host-kv"
"""All groups of layers draw from one pool of blocks, Mamba's and the window's too."""

BLOCK, BLOCKS, LENGTH = "block_size", "num_gpu_blocks_override", "max_model_len"
REQUESTS, BATCH = "max_num_seqs", "max_num_batched_tokens"
ASYNC, CACHING, CHUNKS = "async_scheduling", "enable_prefix_caching", "enable_chunked_prefill"
METHOD, DRAFTS = "spec_method", "spec_tokens"
RETENTION, MATCH_UNIT = "prefix_cache_retention_interval", "prefix_match_unit"
HOST_BLOCKS = "num_cpu_blocks"

_Block = Annotated[int, Meta(ge=1, le=4096)]
_Requests = Annotated[int, Meta(ge=1, le=MAX_RUNNING_REQUESTS)]
_Share = Annotated[float, Meta(ge=0, le=1)]

ARGUMENTS: dict[str, Any] = {
    BLOCK: _Block,
    BLOCKS: Size,
    LENGTH: Annotated[int, Meta(ge=2, le=2 * MAX_PROMPT_TOKENS)],
    REQUESTS: _Requests,
    BATCH: Size,
    ASYNC: bool,
    CACHING: bool,
    CHUNKS: bool,
    RETENTION: Count,
    MATCH_UNIT: _Block,
    "async_scheduling_depth": Annotated[int, Meta(ge=2, le=8)],
    "cache_aware_admission_threshold": _Share,
    "cache_aware_admission_window": Count,
    "disable_hybrid_kv_cache_manager": bool,
    "enable_mamba_shared_prefix_checkpoint": bool,
    "long_prefill_token_threshold": Count,
    "long_prefill_token_threshold_adaptive": bool,
    "mamba_cache_mode": Literal["align", "none"],
    "max_async_kv_loads_per_step": _Requests,
    "max_num_active_seqs": _Requests,
    "max_num_inflight_kv_loads": _Requests,
    "max_num_scheduled_tokens": Size,
    "prefill_schedule_interval": Size,
    "scheduler_reserve_full_isl": bool,
    "scheduling_policy": Literal["fcfs", "priority"],
    "watermark": _Share,
}
"""Fields of `EngineArgs`."""

SPECULATION: dict[str, Any] = {
    METHOD: Literal["ngram", "ngram_gpu", "eagle", "eagle3", "mtp"],
    DRAFTS: Annotated[int, Meta(ge=1, le=63)],
}
"""vLLM's flags for the `method` and `num_speculative_tokens` of its `speculative_config`."""

CONNECTORS = {"offloading": "OffloadingConnector", "simple": "SimpleCPUOffloadConnector"}
OF_CONNECTOR: dict[str, dict[str, Any]] = {
    "offloading": {
        HOST_BLOCKS: Size,
        "offload_prompt_only": bool,
        "eviction_policy": Literal["lru", "arc"],
        "store_threshold": Count,
        "blocks_per_chunk": Annotated[int, Meta(ge=1, le=64)],
    },
    "simple": {HOST_BLOCKS: Size, "lazy_offload": bool},
}
"""Keys of each connector's `kv_connector_extra_config`."""
CONNECTOR = OF_CONNECTOR["offloading"] | OF_CONNECTOR["simple"]

TRANSLATED: dict[str, Any] = CONFIG_TYPES | {
    "speculative_algorithm": Literal["NGRAM", "EAGLE", "EAGLE3", "NEXTN"],
    "speculative_config.method": SPECULATION[METHOD],
    "speculative_config.num_speculative_tokens": SPECULATION[DRAFTS],
    "speculative_config.prompt_lookup_max": Size,
    "speculative_config.prompt_lookup_min": Size,
    "num_speculative_tokens": SPECULATION[DRAFTS],
    "disable_radix_cache": bool,
    "context_length": ARGUMENTS[LENGTH],
    HOST_CACHE: bool,
    "hicache_ratio": Factor,
}
"""Other names, which `translation.py` turns into those above."""

TYPES = TRANSLATED | ARGUMENTS | SPECULATION | CONNECTOR

_NO_TIMEOUTS = "Its scheduler times no request out: send an abort after a wait."
ADVICE = {
    "kv_transfer_config": 'For vLLM, set connector = "offloading" or "simple" in [sim].',
    "speculative_config": "For vLLM, set spec_method and spec_tokens.",
    "generate=0": "Its requests sample at least one token: use generate = 1.",
    "skip_insert": "It caches the blocks of every request. Remove it.",
    "pause keep_host": "This release's pause always resets the connector. Remove it.",
    **dict.fromkeys(TIMEOUTS, _NO_TIMEOUTS),
}


SIZED_BY = {
    "max_total_tokens": BLOCKS,
    "max_mamba_cache_size": BLOCKS,
    "hicache_ratio": HOST_BLOCKS,
}
"""The keys of all engines that size a pool, each with the argument that does so outright."""

"""Turn a scenario's `[config]` into vLLM's own arguments, with slotsim's defaults.

>>> full = complete(Sim(model="full"), {"page_size": 4, "max_total_tokens": 64})
>>> full["block_size"], full["num_gpu_blocks_override"], full["max_model_len"]
(4, 17, 64)
"""

from collections.abc import Mapping
from typing import Any

from slotsim.backend.vllm.settings import (
    ASYNC,
    BATCH,
    BLOCK,
    BLOCKS,
    CACHING,
    CHUNKS,
    DRAFTS,
    HOST_BLOCKS,
    LENGTH,
    METHOD,
    REQUESTS,
    TRANSLATED,
)
from slotsim.scenarios.settings import AUTO, HOST_CACHE, Config, Connector, Sim, Value

PRIORITIES, QUEUE = "enable_priority_scheduling", "max_queued_requests"
_KEPT = (PRIORITIES, QUEUE, HOST_CACHE)
"""These say what no argument does, such as that a higher priority goes first."""

USUAL_BLOCK_TOKENS = 16
_USUAL_POOL_TOKENS, _USUAL_BATCH_TOKENS, _USUAL_REQUESTS, _MOST_REQUESTS = 4096, 2048, 4, 256
_USUAL_DRAFTS, _USUAL_HOST_RATIO = 3, 2
_METHODS = {"NGRAM": "ngram", "EAGLE": "eagle", "EAGLE3": "eagle3", "NEXTN": "mtp"}


def layers_of(sim: Sim) -> tuple[str, ...]:
    """The stand-in model's layers. vLLM makes a group of each."""
    parts = sim.model.split("+")
    full, others = "mla" if "mla" in parts else "full", [p for p in parts if p in ("swa", "mamba")]
    return (full, *others) if sim.layer_ratio == 1 else (*sorted(others * sim.layer_ratio), full)


def connector_of(sim: Sim, config: Mapping[str, Value]) -> Connector | None:
    return sim.connector or ("offloading" if config.get(HOST_CACHE) else None)


def implied(config: Mapping[str, Any]) -> dict[str, tuple[str, Value]]:
    """For each key of another name, the argument that it stands for and that one's value."""
    found: dict[str, tuple[str, Value]] = {}
    for key, value in config.items():
        match key:
            case "page_size":
                found[key] = BLOCK, value
            case "context_length":
                found[key] = LENGTH, value
            case "max_running_requests" if value != AUTO:
                found[key] = REQUESTS, value
            case "chunked_prefill_size":
                found[key] = (BATCH, value) if value > 0 else (CHUNKS, False)
            case "disable_overlap_schedule":
                found[key] = ASYNC, not value
            case "disable_radix_cache":
                found[key] = CACHING, not value
            case "enable_priority_scheduling":
                found[key] = "scheduling_policy", "priority" if value else "fcfs"
            case "speculative_algorithm" | "speculative_config.method":
                found[key] = METHOD, _METHODS.get(value, value)
            case "speculative_num_draft_tokens":  # It counts the token that is no draft.
                found[key] = DRAFTS, value - 1
            case "num_speculative_tokens" | "speculative_config.num_speculative_tokens":
                found[key] = DRAFTS, value
    return found


def complete(sim: Sim, config: Mapping[str, Value]) -> Config:
    full: dict[str, Any] = {BLOCK: USUAL_BLOCK_TOKENS, CACHING: True, CHUNKS: True, ASYNC: True}
    full |= dict(implied(config).values())
    full |= {key: value for key, value in config.items() if key in _KEPT or key not in TRANSLATED}
    if METHOD in full or DRAFTS in full:
        full.setdefault(METHOD, "ngram")
        full.setdefault(DRAFTS, _USUAL_DRAFTS)
    if config.get("max_running_requests") == AUTO:
        full.setdefault(REQUESTS, min(_MOST_REQUESTS, full.get(BATCH, _MOST_REQUESTS)))
    full.setdefault(REQUESTS, min(_USUAL_REQUESTS, full.get(BATCH, _USUAL_REQUESTS)))
    if BLOCKS not in full:
        tokens = config.get("max_total_tokens", max(full.get(LENGTH, 0), _USUAL_POOL_TOKENS))
        states = config.get("max_mamba_cache_size", AUTO)
        running = min(full[REQUESTS], _USUAL_REQUESTS)
        spare = _state_blocks(full) * (running - 1) if states == AUTO else int(states)
        full[BLOCKS] = blocks_for(sim, full, int(tokens)) + spare * layers_of(sim).count("mamba")
        full.setdefault(LENGTH, max(int(tokens), 2))
    full.setdefault(LENGTH, longest_in(sim, full, full[BLOCKS]))
    full.setdefault(
        BATCH, max(_USUAL_BATCH_TOKENS, full[REQUESTS], full[LENGTH] * (not full[CHUNKS]))
    )
    if connector_of(sim, config):
        ratio = float(config.get("hicache_ratio", _USUAL_HOST_RATIO))
        full.setdefault(HOST_BLOCKS, max(int(full[BLOCKS] * ratio), 1))
    return full


def blocks_for(sim: Sim, config: Mapping[str, Any], token_count: int) -> int:
    """The smallest pool in which vLLM starts with this `max_model_len`, whatever its window."""
    layers, per_group = layers_of(sim), -(-token_count // int(config[BLOCK]))
    return _fixed_blocks(sim, config) + per_group * (len(layers) - layers.count("mamba"))


def longest_in(sim: Sim, config: Mapping[str, Any], block_count: int) -> int:
    layers = layers_of(sim)
    per_group = (block_count - _fixed_blocks(sim, config)) // (len(layers) - layers.count("mamba"))
    return max(per_group * int(config[BLOCK]), 2)


def _fixed_blocks(sim: Sim, config: Mapping[str, Any]) -> int:
    """The placeholder block, a request's states, and a block in which each window starts."""
    layers = layers_of(sim)
    return 1 + layers.count("mamba") * _state_blocks(config) + layers.count("swa")


def _state_blocks(config: Mapping[str, Any]) -> int:
    return 2 + int(config.get(DRAFTS, 0))

"""What the stand-in model's layers tell the KV planner. All their pages have one size."""

from typing import Any

import torch
from vllm.v1 import kv_cache_interface as specs
from vllm.v1.core import single_type_kv_cache_manager as managers

from slotsim.backend.vllm.worker.memory import Group

TOKEN_BYTES = 4096
"""A multiple of the host's page, so that a host cache of so many bytes has no padding."""
_TOKEN_FLOATS = TOKEN_BYTES // 4


def describe(kinds: tuple[str, ...], window: int, config: Any) -> dict[str, Any]:
    return {f"layers.{at}.{kind}": _layer(kind, window, config) for at, kind in enumerate(kinds)}


def groups_in(kv_cache_config: Any, window: int) -> list[Group]:
    groups = []
    for number, group in enumerate(kv_cache_config.kv_cache_groups):
        kinds = {name.rpartition(".")[2] for name in group.layer_names}
        sized = group if hasattr(group, "block_size") else group.kv_cache_spec
        groups.append(
            Group(number, sized.block_size, "mamba" in kinds, window if kinds == {"swa"} else None)
        )
    return groups


def _layer(kind: str, window: int, config: Any) -> Any:
    cache, drafts = config.cache_config, {"num_speculative_blocks": config.num_speculative_tokens}
    keys = {
        "block_size": cache.block_size,
        "num_kv_heads": 1,
        "head_size": _TOKEN_FLOATS if kind == "mla" else _TOKEN_FLOATS // 2,
        "dtype": torch.float32,
    }
    state = {
        "block_size": cache.mamba_block_size,
        "shapes": ((cache.block_size * _TOKEN_FLOATS,),),
        "dtypes": (torch.float32,),
    }
    if hasattr(specs, "ManagerConfig"):  # A layer names its manager, beside its storage.
        if kind == "mamba":
            return managers.MambaManager.layer_config(
                specs.MambaSpec(**state),
                enable_prefix_caching=cache.enable_prefix_caching,
                **drafts,
            )
        storage = (specs.MLAAttentionSpec if kind == "mla" else specs.AttentionSpec)(**keys)
        if kind == "swa":
            return managers.SlidingWindowManager.layer_config(storage, sliding_window=window)
        return managers.FullAttentionManager.layer_config(storage)
    if kind == "mamba":
        return specs.MambaSpec(mamba_cache_mode=cache.mamba_cache_mode, **state, **drafts)
    if kind == "swa":
        return specs.SlidingWindowSpec(sliding_window=window, **keys)
    return (specs.MLAAttentionSpec if kind == "mla" else specs.FullAttentionSpec)(**keys)

"""Let SGLang size the Mamba pool by its ratio, from a budget that is the same on every machine.

A server divides its GPU's free memory between states and tokens. Here the tokens' share is
`max_total_tokens`, and a state weighs `STATE_TOKENS` of them, whatever the stand-in's tensors take.
"""

from typing import Any

from slotsim.backend.sglang import source
from slotsim.backend.shared.defaults import STATE_TOKENS

_DIVIDE = "mem_cache.kv_cache_configurator:KVCacheConfigurator._handle_max_mamba_cache"
_GIB = 2**30


def install() -> None:
    source.wrap(_DIVIDE, around=_with_fixed_budget)


def _with_fixed_budget(real: source.Function, configurator: Any, free_gib: float) -> Any:
    schedule = source.find("runtime_context:get_schedule")()
    if schedule.max_mamba_cache_size is not None:
        return real(configurator, free_gib)
    state_bytes = configurator.mambaish_config.mamba2_cache_params.mamba_cache_per_req
    tokens = schedule.max_total_tokens * (1 + schedule.mamba_full_memory_ratio)
    budget_gib = tokens / STATE_TOKENS * state_bytes / _GIB
    return free_gib - (budget_gib - real(configurator, budget_gib))

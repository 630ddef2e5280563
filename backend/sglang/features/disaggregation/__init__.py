"""Prefill and decode on separate servers: SGLang's Mooncake connection, over a wire of ours."""

from typing import Any, Literal

from slotsim.scenarios.setting_types import Count, Size

MODE = "disaggregation_mode"
"""A scenario never sets it. Each server's own settings have it."""
RADIX = "disaggregation_decode_enable_radix_cache"
OFFLOAD = "disaggregation_decode_enable_offload_kvcache"
RESERVE, OPTIMISM = "num_reserved_decode_tokens", "optimistic_prefill_attempts"
POLICY = "disaggregation_decode_allocation_policy"
OF_A_ROLE = {"prefill": OPTIMISM, "decode": rf"(?!{POLICY})disaggregation_decode_.*|{RESERVE}"}
"""Patterns for the arguments that only one of the two reads."""

POOLS = ("meta",)
SETTINGS: dict[str, Any] = {
    RADIX: bool,
    OFFLOAD: bool,
    RESERVE: Count,
    POLICY: Literal["early", "prefill_complete"],
    "disaggregation_decode_extra_slots": Count,
    "disaggregation_decode_first_token_stream": str,
    "disaggregation_decode_polling_interval": Size,
    "disaggregation_decode_radix_cache_prompt_only": bool,
    "disaggregation_decode_retraction_backup": Literal["host_pool", "cpu_tensor", "none"],
    OPTIMISM: Count,
}

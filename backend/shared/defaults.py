"""The defaults of the shared settings, and the Mamba slots that a request needs under them."""

from collections.abc import Mapping

from slotsim.scenarios.settings import Config, Sim, Value

SCAN_TOKENS = 64
"""A prefill kernel scans in blocks, and has a state to track only where one ends."""

SLOTS_PER_REQUEST = 5
"""Enough Mamba slots for a running request under any strategy."""


def with_defaults(sim: Sim, config: Mapping[str, Value]) -> Config:
    """What a backend starts from: our defaults, and `auto` resolved as a server does on a GPU."""
    full: Config = {
        "max_total_tokens": 4096,
        "max_running_requests": 4,
        "page_size": 1,
        "chunked_prefill_size": 2048,
        "disable_overlap_schedule": False,
        **config,
    }
    if sim.model != "mamba":
        return full
    full.setdefault("mamba_track_interval", 256)
    full.setdefault("max_mamba_cache_size", SLOTS_PER_REQUEST * int(full["max_running_requests"]))
    if full.get("mamba_radix_cache_strategy", "auto") == "auto":
        plain = full["disable_overlap_schedule"] and full["page_size"] == 1
        full["mamba_radix_cache_strategy"] = "no_buffer" if plain else "extra_buffer"
    if full["mamba_radix_cache_strategy"] == "no_buffer":
        # It cannot overlap, so naming it is enough; asking for both is for the engine to refuse.
        full["disable_overlap_schedule"] = config.get("disable_overlap_schedule", True)
    return full


def slots_per_request(sim: Sim, config: Config) -> int:
    """A running request's share of the Mamba pool. An engine will not start with fewer.

    The share is an active slot, a locked prefix state, a slot to donate, and the tracking slots.
    """
    full = with_defaults(sim, config)
    strategy = full["mamba_radix_cache_strategy"]
    if strategy == "no_buffer":
        return 3
    both = strategy == "extra_buffer" and not full["disable_overlap_schedule"]
    return (5 if both else 4) - sim.skip_decode_lock

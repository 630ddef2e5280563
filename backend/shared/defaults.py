"""The defaults of the shared settings, and the Mamba slots that a request needs under them."""

from collections.abc import Mapping

from slotsim.scenarios.settings import AUTO, HOST_CACHE, Config, Sim, Value

SCAN_TOKENS = 64
"""A prefill kernel scans in blocks, and has a state to track only where one ends."""

SLOTS_PER_REQUEST = 5
"""Enough Mamba slots for a running request under any strategy."""

STATE_TOKENS = 64
"""Where a ratio sizes the Mamba pool, a state takes the memory of this many tokens."""

_LEAST_SHARE = 3
_USUAL_RUNNING = 4
_MOST_RUNNING = 2048
_USUAL_STATE_RATIO = 0.9


def with_defaults(sim: Sim, config: Mapping[str, Value]) -> Config:
    """What a backend starts from: our defaults, and `auto` resolved as a server does on a GPU."""
    full: Config = {
        "max_total_tokens": 4096,
        "max_running_requests": _USUAL_RUNNING,
        "page_size": 1,
        "chunked_prefill_size": 2048,
        "disable_overlap_schedule": False,
        **config,
    }
    if sim.store:
        full.setdefault(HOST_CACHE, True)
    if "mamba" not in sim.pools:
        return full
    full.setdefault("mamba_track_interval", 256)
    by_ratio = "mamba_full_memory_ratio" in full
    full.setdefault("max_mamba_cache_size", AUTO if by_ratio else SLOTS_PER_REQUEST * crowd(full))
    if full.get("mamba_radix_cache_strategy", "auto") == "auto":
        plain = full["disable_overlap_schedule"] and page_tokens(full) == 1
        plain = plain and "swa" not in sim.pools
        full["mamba_radix_cache_strategy"] = "no_buffer" if plain else "extra_buffer"
    if full["mamba_radix_cache_strategy"] == "no_buffer":
        # It cannot overlap, so naming it is enough; asking for both is for the engine to refuse.
        full["disable_overlap_schedule"] = config.get("disable_overlap_schedule", True)
    return full


def page_tokens(config: Mapping[str, Value]) -> int:
    """The allocator's page. Ranks that share out a request's tokens each hold a page of it."""
    return int(config.get("page_size", 1)) * int(config.get("dcp_size", 1))


def crowd(config: Mapping[str, Value]) -> int:
    """How many requests to plan pools and traffic for. Under `auto` the engine may run more."""
    running = config.get("max_running_requests", AUTO)
    return _USUAL_RUNNING if running == AUTO else int(running)


def row_count(full: Config) -> int:
    """The rows of the token table, before the Mamba pool caps them."""
    if full["max_running_requests"] == AUTO:
        return min(_MOST_RUNNING, max(int(full["max_total_tokens"]) // 2, 1))
    return int(full["max_running_requests"])


def state_count(full: Config) -> int:
    """The slots of the Mamba pool. By ratio it is an estimate, on the low side."""
    if full["max_mamba_cache_size"] != AUTO:
        return int(full["max_mamba_cache_size"])
    ratio = float(full.get("mamba_full_memory_ratio", _USUAL_STATE_RATIO))
    budget = int(full["max_total_tokens"]) * ratio / STATE_TOKENS
    # The dummy slot and, for each request, a state after each of its drafts come out of it too.
    drafts = int(full.get("speculative_num_draft_tokens", 0))
    return max(int((budget - 1.01 - drafts) / (1 + drafts / _LEAST_SHARE)), 0)


def slots_per_request(sim: Sim, config: Config) -> int:
    """A running request's share of the Mamba pool. An engine will not start with fewer.

    The share is an active slot, a locked prefix state, a slot to donate, and the tracking slots.
    """
    full = with_defaults(sim, config)
    strategy = full["mamba_radix_cache_strategy"]
    if strategy == "no_buffer":
        return _LEAST_SHARE
    both = strategy == "extra_buffer" and not full["disable_overlap_schedule"]
    return (5 if both else 4) - sim.skip_decode_lock

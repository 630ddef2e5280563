"""A scenario's settings as the engine uses them, and those that it will not start with."""

import math
from dataclasses import dataclass, replace

from slotsim.backend.registry import DEFAULT
from slotsim.backend.shared import defaults, tiers
from slotsim.backend.shared.defaults import SCAN_TOKENS, slots_per_request, with_defaults
from slotsim.errors import ConfigRefused, Unsupported
from slotsim.scenarios.events import Evict, Open
from slotsim.scenarios.limits import MAX_SLOTS
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import HOST_CACHE, Config, Sim

PROMPT_MARGIN_TOKENS = 6
"""SGLang rejects a prompt that comes this close to filling the pool."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    sim: Sim
    config: Config
    page_size: int
    page_count: int
    row_count: int
    chunk_tokens: float
    decode_tokens: int
    """What one decode may add to a request: 1, or the speculative drafts."""
    overlap: bool
    mixed_chunk: bool
    priorities: bool
    queue_limit: float
    strategy: str | None = None
    state_count: int = 0
    checkpoint_count: int = 0
    prefill_track_tokens: int = 0
    decode_track_tokens: int = 0
    host: "Settings | None" = None
    """With a host tier: the same, with the sizes of its pools."""

    def pages_for(self, token_count: int) -> int:
        return -(-token_count // self.page_size)

    def window_start(self, depth: int) -> int:
        """The depth of the first page that a request at `depth` still attends to."""
        return max(0, depth - self.sim.sliding_window) // self.page_size * self.page_size


def resolve(scenario: Scenario) -> Settings:
    _check_keys(scenario)
    sim, config = scenario.sim, with_defaults(scenario.sim, scenario.config)
    _check_events(scenario, config)
    _check_pages(config)
    page_size, chunk_tokens = int(config["page_size"]), int(config["chunked_prefill_size"])
    row_count = defaults.row_count(config)
    state_count = interval = 0
    if "mamba" in sim.pools:
        _check_strategy(config)
        state_count = defaults.state_count(config)
        interval = int(config["mamba_track_interval"])
        row_count = min(row_count, _requests_with_states(sim, config))
    settings = Settings(
        sim=sim,
        config=config,
        page_size=page_size,
        page_count=int(config["max_total_tokens"]) // page_size,
        row_count=row_count,
        chunk_tokens=chunk_tokens if chunk_tokens > 0 else math.inf,
        decode_tokens=int(config.get("speculative_num_draft_tokens", 1)),
        overlap=not config["disable_overlap_schedule"],
        mixed_chunk=bool(config.get("enable_mixed_chunk")),
        priorities=bool(config.get("enable_priority_scheduling")),
        queue_limit=float(config.get("max_queued_requests", math.inf)),
        strategy=str(config["mamba_radix_cache_strategy"]) if state_count else None,
        state_count=state_count,
        checkpoint_count=2 * state_count if config.get("enable_int8_mamba_checkpoint") else 0,
        prefill_track_tokens=math.ceil(min(SCAN_TOKENS, interval) / page_size) * page_size,
        decode_track_tokens=interval,
    )
    return _with_host(settings) if config.get(HOST_CACHE) else settings


def _with_host(settings: Settings) -> Settings:
    if "swa" in settings.sim.pools:
        raise Unsupported(
            "the built-in engine's host tier keeps no windows. "
            f'Use "full" or "mamba", or add --backend {DEFAULT}.',
            ("config", HOST_CACHE),
        )
    if settings.checkpoint_count:
        raise _refusal(
            "enable_int8_mamba_checkpoint", "int8 checkpoints do not go with a host tier."
        )
    ratio = float(settings.config.get(tiers.RATIO, tiers.USUAL_RATIO))
    pages, states = math.ceil(ratio * settings.page_count), math.ceil(ratio * settings.state_count)
    if max(pages * settings.page_size, states) > MAX_SLOTS:
        raise _refusal(
            "hicache_ratio", f"a host pool may have {MAX_SLOTS:,} slots. Lower hicache_ratio."
        )
    return replace(settings, host=replace(settings, page_count=pages, state_count=states))


def _check_keys(scenario: Scenario) -> None:
    if {"swa", "mamba"} <= set(scenario.sim.pools):
        raise Unsupported(
            "the built-in engine has no model with both a window and states. "
            f'Use "swa" or "mamba", or add --backend {DEFAULT}.',
            ("sim", "model"),
        )
    for key in ("idle_check", "tree_core", "own_checks", "compare_cores", "window_free_interval"):
        if getattr(scenario.sim, key) != getattr(Sim(), key):
            raise Unsupported(
                f"{key} is not a setting of the built-in engine. "
                f"Remove it, or add --backend {DEFAULT}.",
                ("sim", key),
            )


def _check_events(scenario: Scenario, config: Config) -> None:
    model = scenario.sim.model
    for index, event in enumerate(scenario.events):
        pool = event.device_pool if isinstance(event, Evict) else "kv"
        if pool not in scenario.sim.pools:
            raise Unsupported(
                f"the {model} model has no {pool} pool. "
                f'Evict from "kv", or set model = "{pool}" in [sim].',
                ("events", index, "pool"),
            )
        if (
            isinstance(event, Open)
            and event.streaming
            and not config.get("enable_streaming_session")
        ):
            raise Unsupported(
                "streaming sessions are switched off. Set enable_streaming_session = true in "
                "[config], or streaming = false here.",
                ("events", index),
            )


def _refusal(key: str, reason: str) -> ConfigRefused:
    return ConfigRefused(f"the engine will not start: {reason}", ("config", key))


def _check_pages(config: Config) -> None:
    page_size = int(config["page_size"])
    least = (PROMPT_MARGIN_TOKENS // page_size + 1) * page_size
    if int(config["max_total_tokens"]) < least:
        raise _refusal(
            "max_total_tokens", f"no request fits. Set max_total_tokens to {least} or more."
        )
    chunk_tokens = int(config["chunked_prefill_size"])
    if chunk_tokens > 0 and chunk_tokens % page_size:
        raise _refusal(
            "chunked_prefill_size",
            f"chunked_prefill_size ({chunk_tokens}) must be a multiple of page_size ({page_size}).",
        )


def _check_strategy(config: Config) -> None:
    strategy, interval = config["mamba_radix_cache_strategy"], int(config["mamba_track_interval"])
    page_size, overlap = int(config["page_size"]), not config["disable_overlap_schedule"]
    if strategy == "no_buffer":
        if page_size != 1:
            raise _refusal("page_size", "no_buffer needs page_size = 1.")
        if overlap:
            raise _refusal(
                "disable_overlap_schedule", "no_buffer needs disable_overlap_schedule = true."
            )
    elif strategy == "extra_buffer_lazy" and not overlap:
        raise _refusal(
            "disable_overlap_schedule", "extra_buffer_lazy needs disable_overlap_schedule = false."
        )
    elif interval % page_size:
        raise _refusal(
            "mamba_track_interval",
            f"mamba_track_interval ({interval}) must be a multiple of page_size ({page_size}).",
        )
    elif interval < int(config.get("speculative_num_draft_tokens", 1)):
        raise _refusal(
            "mamba_track_interval",
            "mamba_track_interval must be at least speculative_num_draft_tokens.",
        )


def _requests_with_states(sim: Sim, config: Config) -> int:
    """How many requests the Mamba pool can serve at once."""
    strategy, share = config["mamba_radix_cache_strategy"], slots_per_request(sim, config)
    if defaults.state_count(config) < share:
        raise _refusal(
            "max_mamba_cache_size",
            f"one request needs {share} Mamba slots under {strategy}. "
            f"Set max_mamba_cache_size to {share} or more.",
        )
    return defaults.state_count(config) // share

"""The capacities and boundaries that the shared settings give, and their smaller neighbours."""

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

from slotsim.backend.shared import draws, themes, tiers
from slotsim.backend.shared.defaults import (
    SCAN_TOKENS,
    crowd,
    page_tokens,
    slots_per_request,
    state_count,
    with_defaults,
)
from slotsim.scenarios.generate.geometry import Geometry, Shape
from slotsim.scenarios.settings import AUTO, HOST_CACHE, Config, Sim, Value
from slotsim.scenarios.simpler import lower

_ROWS, _STATES = "max_running_requests", "max_mamba_cache_size"


def shape(sim: Sim, config: Config) -> Shape:
    interval, has_states = int(config.get("mamba_track_interval", 0)), "mamba" in sim.pools
    boundaries: tuple[int, ...] = (SCAN_TOKENS, SCAN_TOKENS, interval, interval) * has_states
    boundaries += (sim.sliding_window,) * ("swa" in sim.pools)
    states, running = state_count(config) if has_states else 0, crowd(config)
    if has_states and config[_ROWS] == AUTO:
        running = max(min(running, states // slots_per_request(sim, config)), 1)
    pool_tokens = int(config["max_total_tokens"]) * int(config.get("dcp_size", 1))
    host_ratio = float(config.get(tiers.RATIO, tiers.USUAL_RATIO)) * bool(config.get(HOST_CACHE))
    return Shape(
        pool_tokens=pool_tokens,
        page_tokens=page_tokens(config),
        chunk_tokens=int(config["chunked_prefill_size"]),
        boundaries=boundaries or (16,),
        running_requests=running,
        pools=sim.pools,
        state_slots=states,
        scan_tokens=SCAN_TOKENS,
        track_tokens=math.lcm(interval, page_tokens(config)),
        drafts=int(config.get("speculative_num_draft_tokens", 0)),
        has_sessions=bool(config.get("enable_streaming_session")),
        has_priorities=bool(config.get("enable_priority_scheduling")),
        host_tokens=int(pool_tokens * host_ratio),
        writes_on_hit=config.get(tiers.WRITE_POLICY) == "write_through_selective",
        writes_on_eviction=config.get(tiers.WRITE_POLICY) == "write_back",
        prefetch_tokens=(sim.prefetch_threshold or tiers.USUAL_PREFETCH_TOKENS) * sim.store,
    )


def tighter(sim: Sim, config: Config, held: Set[str]) -> Iterator[Config]:
    running = crowd(config)
    for fewer in (*lower(running), running):
        sizes: Config = {_ROWS: fewer}
        if "mamba" in sim.pools:
            sizes[_STATES] = fewer * slots_per_request(sim, config)
        yield config | {key: size for key, size in sizes.items() if key not in held}
        if config.get(_ROWS) == AUTO:
            yield from (config | {key: size} for key, size in sizes.items() if key not in held)


def for_model(sim: Sim, config: Mapping[str, Value]) -> Config:
    unread = {key for pool, keys in draws.KEYS_OF.items() if pool not in sim.pools for key in keys}
    return {key: value for key, value in config.items() if key not in unread}


def retimed(
    sim: Sim, config: Config, held: Set[str], *, policies: Mapping[str, Sequence[Any]] | None = None
) -> Iterator[Config]:
    """`policies` are an engine's own keys that change only an order or a batch."""
    full = with_defaults(sim, config)
    chunk, running = int(full["chunked_prefill_size"]), crowd(full)
    chunks = (chunk // 2, chunk * 2, chunk * 3 // 4, 16, 32, 64, 128)
    choices = {
        "disable_overlap_schedule": (True, False),
        **(policies or {}),
        "chunked_prefill_size": [math.lcm(each, page_tokens(full)) for each in chunks],
        _ROWS: () if full[_ROWS] == AUTO else (running - 1, running + 1, running // 2),
    }
    for key, values in choices.items():
        for value in dict.fromkeys(values) if key not in held else ():
            changed = config | {key: value}
            if value == full.get(key) or (type(value) is int and value < 1):
                continue
            if _STATES in changed.keys() - held and changed[_STATES] != AUTO:
                rows = 1 if full[_ROWS] == AUTO else crowd(changed)
                least = slots_per_request(sim, changed) * rows
                changed[_STATES] = max(int(changed[_STATES]), least)
            yield changed


GEOMETRY = Geometry(
    draw=draws.draw,
    complete=with_defaults,
    shape=shape,
    sizes=(_ROWS, _STATES),
    tighter=tighter,
    for_model=for_model,
    retimed=retimed,
    aimed_at=(
        "mamba_track_interval",
        "enable_streaming_session",
        "enable_priority_scheduling",
        HOST_CACHE,
    ),
    themes=themes.THEMES | tiers.THEMES,
    go_together=themes.go_together,
)

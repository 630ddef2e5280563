"""Scenarios in which a prompt leaves the device and comes back from the host."""

from sglang_backend.traffic import finish, scenario, submit

import slotsim
from slotsim.tokens import continuation

PART_LOADED = {"swa": "load-back-window", "mamba": "load-back-state"}
BACK = (42,) * 128 + (44,) * 3
SETTLE = {"do": "wait", "ms": 200}
WARMED = (submit("warm", "42*128 1", 1), finish("warm"), SETTLE)
PUSHED_OUT = (submit("big", "43*448", 1), finish("big"), SETTLE)
EVICTED = {"do": "evict", "pool": "kv", "count": 512}
RETURNS = submit("back", "42*128 44*3", 4)


def with_host(*events, model="full", policy="write_through", sim=None, **config):
    sizes = {"max_total_tokens": 512, "hicache_ratio": 4.0, "hicache_write_policy": policy}
    if "mamba" in model:
        sizes["mamba_track_interval"] = 64
    if "swa" in model:
        sizes["swa_full_tokens_ratio"] = 1.0
    sim = {"model": model, **(sim or {})}
    return scenario(*events, sim=sim, enable_hierarchical_cache=True, **sizes | config)


def round_trip(*, evicts=False, **settings):
    """The selective policy copies a prefix only once it has been hit."""
    is_selective = settings.get("policy") == "write_through_selective"
    hit = (submit("hit", "42*128 2", 1), finish("hit"), SETTLE) if is_selective else ()
    return with_host(
        *WARMED, *hit, *((EVICTED, SETTLE) if evicts else PUSHED_OUT), RETURNS, **settings
    )


def assert_comes_back(release, case):
    result = slotsim.run(case, engine=release)
    assert result.findings == ()
    parts = {PART_LOADED[pool] for pool in case.sim.pools[1:]}
    assert set(result.reached) >= {"load-back", *parts}
    assert result.outputs["back"] == continuation(BACK, 4)
    return result

"""How long an engine may work on a scenario without progress."""

import contextlib
import os

from slotsim.errors import SlotsimError
from slotsim.scenarios.events import Submit
from slotsim.scenarios.scenario import Scenario

START_LIMIT_S = 600.0
"""For imports and the like, which give no heartbeat."""


def time_limit_s(scenario: Scenario) -> float:
    """For one step, or for building the engine: many times what a slow machine needs."""
    if limit := os.environ.get("SLOTSIM_HANG_SECONDS"):
        with contextlib.suppress(ValueError):
            if float(limit) > 0:
                return float(limit)
        raise SlotsimError(f"SLOTSIM_HANG_SECONDS must be a number above 0, not {limit!r}.")
    keys = ("max_total_tokens", "max_mamba_cache_size")
    sizes = (config.get(key) for config in scenario.server_configs for key in keys)
    return 30 + 3e-6 * sum(size for size in sizes if isinstance(size, int) and size > 0)


def most_steps(scenario: Scenario) -> int:
    """Far more than the scenario needs. An engine that steps on and on is making no progress."""
    submits = [event for event in scenario.events if isinstance(event, Submit)]
    chunk_tokens = int(scenario.server_configs[0].get("chunked_prefill_size", 2048))
    turns = sum(getattr(event, "rounds", None) or 1 for event in scenario.events)
    turns += sum(submit.n * (submit.generate + 1) for submit in submits)
    if chunk_tokens > 0:
        turns += sum(submit.token_count // chunk_tokens for submit in submits)
    return 10_000 + 100 * turns

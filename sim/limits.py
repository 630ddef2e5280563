"""How long an engine may work on a scenario without progress."""

import contextlib
import os

from slotsim.errors import SlotsimError
from slotsim.scenarios.events import Submit
from slotsim.scenarios.prompts import prompt_length
from slotsim.scenarios.scenario import Scenario


def time_limit_s(scenario: Scenario) -> float:
    """Wall time after which an engine counts as hung: many times what a slow machine needs."""
    if limit := os.environ.get("SLOTSIM_HANG_SECONDS"):
        with contextlib.suppress(ValueError):
            if float(limit) > 0:
                return float(limit)
        raise SlotsimError(f"SLOTSIM_HANG_SECONDS must be a number above 0, not {limit!r}.")
    submits = [event for event in scenario.events if isinstance(event, Submit)]
    chunk_tokens = int(scenario.config.get("chunked_prefill_size", 2048))
    turns = sum(getattr(event, "rounds", None) or 1 for event in scenario.events)
    turns += sum(submit.generate + 1 for submit in submits)
    if chunk_tokens > 0:
        turns += sum(prompt_length(submit.prompt) // chunk_tokens for submit in submits)
    return 30 + turns * (0.05 + int(scenario.config.get("max_total_tokens", 0)) / 1e6)

"""Scale a log's setting down to pools in which a short scenario meets every boundary."""

from typing import Any

from slotsim.errors import ScenarioError
from slotsim.scenarios.events import Submit
from slotsim.scenarios.generate.configs import draw_settings
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.logs.reading import Boot
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import Config
from slotsim.sim.dispatch import run_with
from slotsim.sim.repro.setting import Setting
from slotsim.sim.search.plan import space_for
from slotsim.sim.workers.protocol import Workers

_SMALL_ENOUGH = {
    "max_total_tokens": 1024,
    "chunked_prefill_size": 256,
    "mamba_track_interval": 512,
    "max_running_requests": 2,
    "max_mamba_cache_size": 12,
    "max_queued_requests": 4,
}
"""A size up to this is kept. A larger one is left to the generator, which draws tight pools."""
_MOST_RUNNING = 4
_TELLING_BATCHES = 20
_LONG_PROMPT_TOKENS = 512
_MOST_PROBES = 40


def sizes_of(setting: Setting) -> Config:
    return {key: setting.values[key] for key in _SMALL_ENOUGH if key in setting.values}


def spaces_for(boot: Boot, setting: Setting) -> list[Space]:
    """Where to search, the most promising first."""
    held = {
        key: value
        for key, value in setting.values.items()
        if key in setting.forced or key not in _SMALL_ENOUGH or value <= _SMALL_ENOUGH[key]
    }
    traffic = boot.traffic
    mentions = {
        "abort": traffic.aborts,
        "open": traffic.sessions,
        "flush": traffic.flushes,
        "retract": traffic.retractions,
    }
    # A few lines before a crash say little about the load.
    telling = traffic.prefill_batches >= _TELLING_BATCHES
    share = traffic.prefix_hit_share if telling else None
    longest = traffic.longest_prefill_tokens + traffic.longest_hit_tokens
    short = telling and not traffic.chunked and 0 < longest < _LONG_PROMPT_TOKENS
    return [
        Space(
            held=held | crowd,
            absent=setting.absent,
            favoured=frozenset(event for event, count in mentions.items() if count),
            # Never all or none: a refused request's hit is not logged, and a hit needs a miss.
            prefix_hit_percent=75 if share is None else round(30 + 60 * share),
            longest_prompt=2 * longest if short else None,
        )
        for crowd in _crowds(boot, setting)
    ]


def _crowds(boot: Boot, setting: Setting) -> list[dict[str, Any]]:
    """How many requests run at once. A pool that ran out keeps its share of slots for each."""
    values, forced = setting.values, setting.forced
    running, slots = values.get("max_running_requests"), values.get("max_mamba_cache_size")
    if boot.symptom.verdict != "exhaustion" or not running or not slots:
        return [{}]
    if forced & {"max_running_requests", "max_mamba_cache_size"} or slots < 3 * running:
        return [{"max_running_requests": running, "max_mamba_cache_size": slots}]
    busiest = boot.traffic.most_running + 1 if boot.traffic.most_running else running
    return [
        {"max_running_requests": count, "max_mamba_cache_size": slots * count // running}
        for count in sorted({1, min(running, busiest, _MOST_RUNNING)})
    ]


def settle(boot: Boot, setting: Setting, workers: Workers) -> None:
    """Drop those of the log's arguments that the engine will not start with."""
    probe = (Submit(id="probe", prompt="42", generate=1),)
    for attempt in range(_MOST_PROBES):
        space = space_for(workers, spaces_for(boot, setting)[0])
        sim, config = draw_settings(seeded(0, attempt), space)
        try:
            run_with(workers, Scenario(events=probe, sim=sim, config=config))
            return
        except ScenarioError as error:
            key = str(error.place[-1]) if error.place else ""
            if key in space.held and key in setting.values and key not in setting.forced:
                setting.drop(key, str(error))
            elif attempt == _MOST_PROBES - 1:
                raise

"""Scale a log's setting down to pools in which a short scenario meets every boundary."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from slotsim.errors import ConfigRefused, ScenarioError
from slotsim.scenarios.events import Submit
from slotsim.scenarios.generate.configs import draw_settings
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.logs.reading import Boot
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import AUTO, Config
from slotsim.scenarios.sides import split_key
from slotsim.sim.dispatch import run_with
from slotsim.sim.repro.setting import Setting
from slotsim.sim.search.plan import space_for
from slotsim.sim.workers.protocol import Workers

_MOST_RUNNING = 4
_TELLING_BATCHES = 20
_LONG_PROMPT_TOKENS = 512
_MOST_PROBES = 40
_MOST_BLAMES = 4


def sizes_of(setting: Setting) -> Config:
    names = setting.sizes.small_enough
    return {key: size for key, size in setting.values.items() if split_key(key)[1] in names}


def held_of(setting: Setting) -> dict[str, Any]:
    """All but the large sizes, and those that go with them."""
    sizes, values = setting.sizes, setting.values
    large = {
        key
        for key, size in sizes_of(setting).items()
        if size != AUTO and int(size) > sizes.small_enough[split_key(key)[1]]
    }
    large -= setting.forced
    large |= {key for key, others in sizes.follows.items() if large.intersection(others)}
    large -= setting.forced
    small = {key: size for key, size in sizes.stand_ins.items() if key in large & values.keys()}
    return {key: value for key, value in values.items() if key not in large} | small


def spaces_for(boot: Boot, setting: Setting) -> list[Space]:
    """Where to search, the most promising first."""
    held = held_of(setting)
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
    prefix = f"{boot.role}." if values.get("disaggregated") and boot.role else ""
    rows, states = "max_running_requests", "max_mamba_cache_size"
    running, slots = (values.get(prefix + key, values.get(key)) for key in (rows, states))
    if boot.symptom.verdict != "exhaustion" or not (running and slots) or AUTO in (running, slots):
        return [{}]
    if forced & {rows, states, prefix + rows, prefix + states} or slots < 3 * running:
        return [{prefix + rows: running, prefix + states: slots}]
    busiest = boot.traffic.most_running + 1 if boot.traffic.most_running else running
    return [
        {prefix + rows: count, prefix + states: slots * count // running}
        for count in sorted({1, min(running, busiest, _MOST_RUNNING)})
    ]


def settle(setting: Setting, workers: Workers, space_of: Callable[[], Space]) -> None:
    """Drop those of the log's arguments that the engine will not start with."""
    probe = (Submit(id="probe", prompt="42", generate=1),)
    blamed: Counter[str] = Counter()
    for attempt in range(_MOST_PROBES):
        space = space_for(workers, space_of())
        sim, config = draw_settings(seeded(0, attempt), space)
        try:
            run_with(workers, Scenario(events=probe, sim=sim, config=config))
            return
        except ScenarioError as error:
            key = _blamed_key(error, setting)
            # A refusal may name an argument that is held, although a drawn size is at fault.
            blamed[key] += 1 if isinstance(error, ConfigRefused) else _MOST_BLAMES
            is_the_logs = key in space.held and key in setting.values and key not in setting.forced
            if attempt == _MOST_PROBES - 1:
                raise
            if is_the_logs and key != "model" and blamed[key] >= _MOST_BLAMES:
                setting.drop(key, str(error))


def _blamed_key(error: ScenarioError, setting: Setting) -> str:
    """A server's refusal may name its own table or none, wherever the key really is."""
    name = str(error.place[-1]) if error.place else ""
    whole = ".".join(map(str, error.place[1:]))
    alike = (key for key in setting.values if split_key(key)[1] == name)
    return whole if whole in setting.values else next(alike, name)

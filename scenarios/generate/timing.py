"""Draw, vary and simplify a scenario's latencies."""

from collections.abc import Iterator

from msgspec.structs import replace

from slotsim.scenarios.generate.dice import Dice
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.latencies import Lane, Latencies, Latency
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import HOST_CACHE

_TIMES_MS = (1.0, 0.0, 2.0, 6.0, 20.0, 100.0)
"""From less than a turn of the loop to many forwards."""
_STORE_TIMES_MS = (*_TIMES_MS, 2.0, 6.0, 20.0)
"""Each request waits for a lookup, which costs turns. A `fail` event makes one call slower."""
_WIRE_TIMES_MS = (20.0, 1.0, 6.0, 50.0, 50.0, 100.0, 200.0)
"""Unless writes are slow for a whole scenario, little else happens while one is pending."""
_TIMES_OF = {"store": _STORE_TIMES_MS, "wire": _WIRE_TIMES_MS}
_PERCENT_OF = {"forward": 15, "wire": 80}


def with_drawn_latencies(dice: Dice, space: Space, scenario: Scenario) -> Scenario:
    for lane in _free_lanes(scenario, space):
        # A forward's time only moves it against the clock. A copy's moves it against forwards.
        if dice.chance(_PERCENT_OF.get(lane, 60)):
            choices = _TIMES_OF.get(lane, _TIMES_MS)
            times = tuple(dice.pick(choices) for _ in range(dice.pick((1, 1, 2, 3))))
            scenario = _with(scenario, lane, times if len(times) > 1 else times[0])
    return scenario


def retimed(scenario: Scenario, space: Space) -> Iterator[Scenario]:
    """One lane is quick, slow, uneven, or as usual."""
    choices: tuple[Latency | None, ...] = (1.0, 20.0, (1.0, 20.0), None)
    for latency in choices:
        for lane in _free_lanes(scenario, space):
            if latency != getattr(scenario.sim.latency_ms, lane):
                yield _with(scenario, lane, latency)


def plainer_latencies(scenario: Scenario, space: Space) -> Iterator[Scenario]:
    """Leave a lane out, or give it one of its times in place of the list."""
    if "latency_ms" in space.held:
        return
    for lane, latency in scenario.sim.latency_ms.given().items():
        yield _with(scenario, lane, None)
        for time_ms in dict.fromkeys(latency) if isinstance(latency, tuple) else ():
            yield _with(scenario, lane, time_ms)


def time_count(latencies: Latencies) -> int:
    return sum(len(each) if isinstance(each, tuple) else 1 for each in latencies.given().values())


def _free_lanes(scenario: Scenario, space: Space) -> list[Lane]:
    """Less those of a tier that the engine has, and that this scenario leaves off."""
    if "latency_ms" in space.held or "latency_ms" in space.absent:
        return []
    idle = ["store"] * ("store" in space.keys and not scenario.sim.store)
    idle += ["wire"] * ("disaggregated" in space.keys and not scenario.sim.disaggregated)
    if HOST_CACHE in space.keys and not scenario.has_host_cache:
        idle += ["load", "write"]
    return [lane for lane in space.lanes if lane not in idle]


def _with(scenario: Scenario, lane: Lane, latency: Latency | None) -> Scenario:
    latencies = replace(scenario.sim.latency_ms, **{str(lane): latency})
    return replace(scenario, sim=replace(scenario.sim, latency_ms=latencies))

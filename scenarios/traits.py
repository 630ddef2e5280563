"""A scenario's settings as plain words, such as `model=swa` or `enable_mixed_chunk`."""

import msgspec
from msgspec.structs import replace

from slotsim.scenarios.generate.geometry import Geometry
from slotsim.scenarios.generate.scenarios import with_events
from slotsim.scenarios.generate.servers import on_one_server
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import Sim
from slotsim.scenarios.sides import split_key


def traits_of(scenario: Scenario, geometry: Geometry) -> frozenset[str]:
    """`key=value` for each setting, and the bare `key` for one that is not at its default.

    Of two servers, either may have it.
    """
    sim, plain_sim = scenario.sim, Sim(model=scenario.sim.model)
    config = geometry.complete(sim, scenario.config)
    values = [(split_key(key)[1], value) for key, value in config.items()]
    values += msgspec.structs.asdict(sim).items()
    plain = geometry.complete(plain_sim, {}) | msgspec.structs.asdict(plain_sim)
    unusual = {key for key, value in values if value != plain.get(key, False)}
    exact = (f"{key}={value}" for key, value in values if type(value) in (int, float, str))
    parts = (f"model={part}" for part in sim.model.split("+"))
    return frozenset({*unusual, *exact, *parts})


def without(scenario: Scenario, key: str, geometry: Geometry) -> Scenario:
    """The scenario with this setting at its default, and less the events that needed it."""
    if key == "disaggregated":
        scenario = on_one_server(scenario, "prefill", geometry)
    sim = scenario.sim
    if key in Sim.__struct_fields__:
        sim = replace(sim, **{key: getattr(Sim(), key)})
    config = {
        other: value for other, value in scenario.config.items() if split_key(other)[1] != key
    }
    return with_events(replace(scenario, sim=sim, config=config), scenario.events)

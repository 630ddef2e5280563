"""Which settings need two servers, and a scenario of two as one for a single server."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from slotsim.scenarios import events as ev
from slotsim.scenarios.generate.geometry import Geometry
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import WIRE_KEYS, Sim
from slotsim.scenarios.sides import config_of, needs_two_servers, split_key


def is_for_two_servers(key: str, geometry: Geometry) -> bool:
    """Whether to hold this key is to ask for two. To have risks fail asks for nothing."""
    is_ours = key in WIRE_KEYS and key != "fail_on_risks"
    return bool(is_ours or split_key(key)[0] or re.fullmatch(geometry.two_server_keys, key))


def may_split(space: Space) -> bool:
    """Whether a search is free to choose between one server and two."""
    is_free = "disaggregated" in space.keys and "disaggregated" not in space.held
    is_free = is_free and not any(is_for_two_servers(key, space.geometry) for key in space.held)
    return is_free and space.geometry.go_together({**space.held, "disaggregated": True})


def on_one_server(scenario: Scenario, side: ev.Side, geometry: Geometry) -> Scenario:
    """The same traffic, sent to one server that has this side's settings."""
    plain = {key: getattr(Sim(), key) for key in ("disaggregated", *WIRE_KEYS)}
    sim = replace(scenario.sim, latency_ms=replace(scenario.sim.latency_ms, wire=None), **plain)
    config = {
        key: value
        for key, value in config_of(scenario.config, side).items()
        if not is_for_two_servers(key, geometry)
    }
    return replace(scenario, events=tuple(_unsided(scenario.events)), sim=sim, config=config)


def _unsided(events: tuple[ev.Event, ...]) -> Iterator[ev.Event]:
    for event in events:
        if isinstance(event, ev.Routed):
            yield replace(event, side=None, lag_ms=None)
        elif isinstance(event, ev.Sided):
            yield replace(event, side=None)
        elif not needs_two_servers(event):
            yield event

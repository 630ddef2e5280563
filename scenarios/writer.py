"""Write a scenario as TOML, one event a line, and change its settings."""

import contextlib
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import tomli_w
from msgspec.structs import replace

from slotsim.errors import ScenarioError, SlotsimError
from slotsim.scenarios.events import SIDES, BaseEvent
from slotsim.scenarios.latencies import Latencies
from slotsim.scenarios.scenario import FORMAT, Scenario
from slotsim.scenarios.settings import WIRE_KEYS, Sim
from slotsim.scenarios.sides import config_of, split_key
from slotsim.scenarios.validate import SIM_KEYS, config_from, normal_key, record_from


def dumps(scenario: Scenario) -> str:
    lines = [f"format = {FORMAT}"]
    if scenario.title:
        lines.append(f"title = {toml_value(scenario.title)}")
    lines += ["events = [", *(f"  {event_text(event)}," for event in scenario.events), "]"]
    # Every setting that is read is spelled out, so that the file replays after a default changes.
    sim, config = msgspec.structs.asdict(scenario.sim), dict(sorted(scenario.config.items()))
    if not scenario.sim.disaggregated:
        unread = {"disaggregated", *WIRE_KEYS} - msgspec.to_builtins(scenario.sim).keys()
        sim = {key: value for key, value in sim.items() if key not in unread}
    own = {key: value for key, value in config.items() if split_key(key)[0]}
    tables = {
        "sim": sim,
        "config": config_of(config, None),
        **{f"config.{side}": config_of(own, side) for side in SIDES},
        "replay": msgspec.to_builtins(scenario.replay),
        "expect": msgspec.to_builtins(scenario.expect) or {},
    }
    for name, table in tables.items():
        if table:
            lines += ["", f"[{name}]", *_entries(table)]
    return "\n".join(lines) + "\n"


def event_text(event: BaseEvent) -> str:
    return toml_value(msgspec.to_builtins(event))


def toml_value(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, Latencies):
        value = value.given()
    if isinstance(value, Mapping):
        return f"{{ {', '.join(_entries(value))} }}"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").removesuffix("\n")


def _entries(table: Mapping[str, Any]) -> list[str]:
    return [
        tomli_w.dumps({key: 0}).removesuffix("0\n") + toml_value(value)
        for key, value in table.items()
        if value is not None and value != Latencies()
    ]


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` words from the command line, validated."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals and text):
            raise SlotsimError(f"--set {assignment}: write KEY=VALUE, such as page_size=16.")
        value: Any = text
        with contextlib.suppress(ValueError, RecursionError):
            value = tomllib.loads(f"v = {text.lower()}")["v"]
        try:
            checked = checked_settings({key.removeprefix("sim.").removeprefix("config."): value})
        except ScenarioError as error:
            raise SlotsimError(f"--set {assignment}: {error}") from None
        settings |= _over(settings.get("latency_ms", Latencies()), checked)
    return settings


def checked_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Keys of `[sim]` and `[config]` in one mapping, validated and in their normal spelling."""
    named = {normal_key(key): value for key, value in settings.items()}
    dotted = [key for key in named if key.startswith("latency_ms.")]
    if lanes := {key.partition(".")[2]: named.pop(key) for key in dotted}:
        table = record_from(Sim, {"latency_ms": named.get("latency_ms", {})}, ("sim",)).latency_ms
        named["latency_ms"] = {**table.given(), **lanes}
    ours = {key: value for key, value in named.items() if key in SIM_KEYS}
    sim = record_from(Sim, ours, ("sim",))
    config = config_from({key: value for key, value in named.items() if key not in ours})
    return {key: getattr(sim, key) for key in ours} | config


def with_settings(scenario: Scenario, settings: Mapping[str, Any]) -> Scenario:
    """The scenario under these checked settings, each put in the table that it belongs to."""
    settings = _over(scenario.sim.latency_ms, settings)
    ours = {key: value for key, value in settings.items() if key in SIM_KEYS}
    config = {key: value for key, value in settings.items() if key not in ours}
    # A key that is set for both servers is to hold on both, whatever one had of its own.
    kept = {
        key: value
        for key, value in scenario.config.items()
        if key in config or split_key(key)[1] not in config
    }
    return replace(scenario, sim=replace(scenario.sim, **ours), config=kept | config)


def _over(latencies: Latencies, settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """Setting one lane keeps the others. An empty table takes them all away."""
    newer = settings.get("latency_ms", Latencies())
    return {**settings, "latency_ms": latencies.under(newer)} if newer.given() else settings

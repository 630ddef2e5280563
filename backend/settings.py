"""Hold a scenario's `[config]` against the allow-list in an engine's record."""

from collections.abc import Mapping

import msgspec

from slotsim.backend import registry
from slotsim.backend.record import EngineRecord
from slotsim.errors import ScenarioError, Unsupported, suggest
from slotsim.scenarios.safety import could_reach_out
from slotsim.scenarios.settings import Value
from slotsim.scenarios.sides import place_of, split_key
from slotsim.scenarios.validate import SIM_KEYS


def check_safe(config: Mapping[str, Value]) -> None:
    """Before an engine is chosen: refuse what none of those that are installed would be given."""
    for key in (key for key in config if key not in SIM_KEYS):
        name = split_key(key)[1]
        if could_reach_out(key) and not any(name in each.settings for each in registry.records()):
            raise _unsafe(key)


def check_config(record: EngineRecord, config: Mapping[str, Value]) -> None:
    for key, value in config.items():
        name = split_key(key)[1]
        if name not in record.settings and could_reach_out(key):
            raise _unsafe(key)
        if problem := _problem_with(record, name, value):
            raise Unsupported(problem, place_of(key))


def _problem_with(record: EngineRecord, key: str, value: Value) -> str | None:
    if key in record.settings:
        try:
            msgspec.convert(value, record.settings[key])
        except msgspec.ValidationError as error:
            return f"{key} cannot be {value!r}. {error}."
        return None
    if key in record.withheld:
        return (
            f"{key} is not supported: slotsim passes on only the scheduling and cache arguments "
            "whose pools it can check. Remove it."
        )
    if record.unlisted == "words" or (record.unlisted == "numbers" and not isinstance(value, str)):
        return None
    others = [each for each in registry.records() if key in each.settings]
    advice = f"It needs --backend {others[0].name}." if others else suggest(key, record.settings)
    forks = " A fork's own must be a number or a switch." * (record.unlisted == "numbers")
    return f"{record.title} has no setting {key!r}. {advice}{forks}"


def _unsafe(key: str) -> ScenarioError:
    name = key.partition(".")[0]
    for record in (each for each in registry.records() if name in each.advice):
        return ScenarioError(f"{key} is not supported. {record.advice[name]}", place_of(key))
    return ScenarioError(
        f"{key} is not supported, and its words suggest that it names a path, an address, a port "
        "or code to load. "
        "A scenario takes scheduling and cache arguments only, so remove it.",
        place_of(key),
    )

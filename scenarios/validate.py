"""Turn plain data into a scenario, or say where it is wrong and what would mend it."""

import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from slotsim.errors import ScenarioError, suggest
from slotsim.scenarios import limits, safety
from slotsim.scenarios.events import EVENT_TYPES, SIDES, Event
from slotsim.scenarios.latencies import Lane, Latencies, Latency
from slotsim.scenarios.names import check_names
from slotsim.scenarios.scenario import FORMAT, Expect, Replay, Scenario
from slotsim.scenarios.settings import CONFIG_TYPES, Config, Sim
from slotsim.scenarios.sides import place_of, split_key

Place = tuple[str | int, ...]
Record = TypeVar("Record", bound=msgspec.Struct)

SIM_KEYS = Sim.__struct_fields__
_TOP_KEYS = ("format", *Scenario.__struct_fields__)
_CASED_KEYS = ("id", "session", "title", "cache_salt")
"""The keys whose values are the user's own text. All other words are read in any letter case."""


def scenario_from(document: Mapping[str, Any]) -> Scenario:
    top = _table(document, ())
    _check_format(top.get("format"))
    _check_keys(top, _TOP_KEYS, ())
    if not isinstance(top.get("events"), list | tuple):
        raise ScenarioError("a scenario needs `events = [...]`, above any [table].", ("events",))
    if len(top["events"]) > limits.MAX_EVENTS:
        raise ScenarioError(f"the limit is {limits.MAX_EVENTS:,} events. Split the scenario.")
    scenario = Scenario(
        title=_value(top.get("title", ""), str, ("title",)),
        events=tuple(_event(entry, ("events", index)) for index, entry in enumerate(top["events"])),
        sim=record_from(Sim, top.get("sim", {}), ("sim",)),
        config=config_from(top.get("config", {})),
        replay=record_from(Replay, top.get("replay", {}), ("replay",)),
        expect=record_from(Expect, top["expect"], ("expect",)) if "expect" in top else None,
    )
    if scenario.replay.backend is not None:
        safety.check_backend(scenario.replay.backend)
    if scenario.replay.engine is not None:
        safety.check_release(scenario.replay.engine)
    check_names(scenario.events)
    return scenario


def config_from(entries: Any) -> Config:
    config: Config = {}
    for whole_key, value in _flattened(entries).items():
        key, place = split_key(whole_key)[1], place_of(whole_key)
        if key in SIM_KEYS:
            raise ScenarioError(f"{key} is slotsim's own setting. Move it to [sim].", place)
        if key in CONFIG_TYPES:
            value = _value(_lowered(value), CONFIG_TYPES[key], place)
        elif isinstance(value, Mapping) and key == whole_key:
            raise ScenarioError(f"there is no table config.{key}. {suggest(key, SIDES)}", place)
        elif not isinstance(value, bool | int | float | str):
            raise ScenarioError(f"{key} must be a number, a word, true or false.", place)
        elif not isinstance(value, str) and not abs(value) <= limits.MAX_SLOTS:
            raise ScenarioError(f"{key} must be at most {limits.MAX_SLOTS:,} in size.", place)
        if key == "chunked_prefill_size" and value == 0:
            raise ScenarioError(f"{key} cannot be 0. Use -1 for no chunks.", place)
        safety.check_value(whole_key, value)
        config[whole_key] = value
    return config


def _flattened(entries: Any) -> dict[str, Any]:
    """`[config]`, with each key of a table behind the table's name.

    A table is a side, or an engine's argument that has fields, such as `speculative_config`.
    """
    table = _table(entries, ("config",), cased=True)
    arguments = [k for k, v in table.items() if k.endswith("_config") and isinstance(v, Mapping)]
    for name in (*(side for side in SIDES if side in table), *arguments):
        own = _table(table.pop(name), ("config", name), cased=True)
        twice = [key for key in own if f"{name}.{key}" in table]
        if twice:
            raise ScenarioError(f"{twice[0]} is given twice. Keep one.", ("config", name, twice[0]))
        table |= {f"{name}.{key}": value for key, value in own.items()}
    return table


def record_from(kind: type[Record], entries: Any, place: Place, *, cased: bool = False) -> Record:
    """A struct from a table. With `cased`, no value is folded to lower case."""
    table = _table(entries, place, cased=cased)
    fields = _fields_of(kind)
    _check_keys(table, fields, place)
    for name, field in fields.items():
        if field.required and name not in table:
            needed = ", ".join(name for name, field in fields.items() if field.required)
            raise ScenarioError(f"{name} is missing. Give {needed}.", place)
    values = {key: _value(value, fields[key].type, (*place, key)) for key, value in table.items()}
    try:
        return kind(**values)
    except ValueError as error:
        raise ScenarioError(f"{error}.", place) from None


@functools.cache
def _fields_of(kind: type[msgspec.Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.name: field for field in msgspec.structs.fields(kind)}


def _check_format(version: Any) -> None:
    if type(version) is int and version > FORMAT:
        raise ScenarioError(
            f"format {version} is newer than this slotsim reads ({FORMAT}). Upgrade slotsim.",
            ("format",),
        )
    if version is not None and (type(version) is not int or version < 1):
        raise ScenarioError(f"there is no such format. Write format = {FORMAT}.", ("format",))


def _table(entries: Any, place: Place, *, cased: bool = False) -> dict[str, Any]:
    if not isinstance(entries, Mapping):
        raise ScenarioError("this must be a table of `key = value` entries.", place)
    table: dict[str, Any] = {}
    for written, value in entries.items():
        key = normal_key(written)
        if key in table:
            raise ScenarioError(f"{key} is given twice. Keep one.", (*place, key))
        table[key] = value if cased or key in _CASED_KEYS else _lowered(value)
    return table


def _lowered(value: Any) -> Any:
    if isinstance(value, list):
        return [each.lower() if isinstance(each, str) else each for each in value]
    return value.lower() if isinstance(value, str) else value


def normal_key(key: str) -> str:
    """A key in any letter case, or spelled as on a command line."""
    return str(key).strip().lower().replace("-", "_").lstrip("_")


def _check_keys(table: Mapping[str, Any], known: Iterable[str], place: Place) -> None:
    for key in table:
        if key in known:
            continue
        if key in CONFIG_TYPES and place in ((), ("sim",)):
            advice = "Move it to [config]."
        elif key in SIDES and place in ((), ("sim",)):
            advice = f"Write [config.{key}]."
        elif key in SIM_KEYS and not place:
            advice = "Move it to [sim]."
        else:
            advice = suggest(key, known)
        raise ScenarioError(f"unknown key {key[:80]!r}. {advice}", (*place, key))


def _value(value: Any, kind: Any, place: Place) -> Any:
    if kind is Latencies:
        return _latencies(value, place)
    if place[-1] == "races" and not isinstance(value, bool):
        return _lanes(value, place)
    try:
        if isinstance(value, float) and not math.isfinite(value):
            raise msgspec.ValidationError
        return msgspec.convert(value, kind)
    except (msgspec.ValidationError, OverflowError):
        wanted = inspect.type_info(kind)
    also = ", or a list of one or more to repeat" if kind == Latency | None else ""
    if isinstance(wanted, inspect.UnionType):
        if isinstance(words := wanted.types[-1], inspect.LiteralType):
            also = "".join(f', or "{word}"' for word in words.values)
        wanted = wanted.types[0]
    shown = "that" if isinstance(value, int) and abs(value) > 10**30 else repr(value)[:80]
    if isinstance(wanted, inspect.LiteralType):
        advice = suggest(shown.strip("'"), map(str, wanted.values))
    else:
        advice = f"Use {_describe(wanted)}{also}."
    raise ScenarioError(f"{place[-1]} cannot be {shown}. {advice}", place)


def _latencies(entries: Any, place: Place) -> Latencies:
    if isinstance(entries, Latencies):
        entries = entries.given()
    if not isinstance(entries, Mapping):
        example = "{ forward = 4, load = [1, 20] }"
        raise ScenarioError(f"latency_ms must be a table of lanes, such as {example}.", place)
    try:
        return record_from(Latencies, entries, place)
    except ScenarioError as error:
        raise ScenarioError(f"in latency_ms, {error}", error.place) from None


def _lanes(names: Any, place: Place) -> tuple[Lane, ...]:
    if not isinstance(names, list | tuple):
        raise ScenarioError(
            'races must be true, false or a list of lanes, such as ["load"].', place
        )
    return tuple(_value(name, Lane, (*place, "a lane of races")) for name in names)


def _describe(wanted: inspect.Type) -> str:
    if isinstance(wanted, inspect.IntType | inspect.FloatType):
        noun = "a whole number" if isinstance(wanted, inspect.IntType) else "a number"
        highest = wanted.le if wanted.lt is None else wanted.lt - 1
        return noun if highest is None else f"{noun} from {wanted.ge:,.0f} to {highest:,.0f}"
    if isinstance(wanted, inspect.VarTupleType):
        return f"a list, each entry {_describe(wanted.item_type)}"
    if isinstance(wanted, inspect.StrType):
        bound = f", of 1 to {wanted.max_length} characters" if wanted.max_length else ""
        return f"text in quotes{bound}"
    return "true or false" if isinstance(wanted, inspect.BoolType) else "another kind of value"


def _event(entry: Any, place: Place) -> Event:
    table = _table(entry, place)
    name = str(table.pop("do", ""))[:80].replace("-", "_")
    if name not in EVENT_TYPES:
        problem = f"unknown event {name!r}" if name else "this event has no `do`"
        raise ScenarioError(f"{problem}. {suggest(name, EVENT_TYPES)}", (*place, "do"))
    if isinstance(table.get("prompt"), list | tuple):
        table["prompt"] = " ".join(str(token) for token in table["prompt"])
    event: Any = record_from(EVENT_TYPES[name], table, place)
    return event  # type: ignore[no-any-return]

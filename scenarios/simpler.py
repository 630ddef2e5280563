"""Simpler versions of a scenario, boldest first, for the shrinker to try."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from slotsim.scenarios import events as ev
from slotsim.scenarios.generate.scenarios import with_events
from slotsim.scenarios.generate.servers import is_for_two_servers, on_one_server
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.generate.timing import plainer_latencies, time_count
from slotsim.scenarios.limits import MAX_SLOTS
from slotsim.scenarios.options import ALL_OPTIONS, options_of
from slotsim.scenarios.prompts import format_runs, format_tokens, parse_runs
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import AUTO, HOST_CACHE, STORE_KEYS, Config, Sim, plainer_models
from slotsim.scenarios.sides import split_key

Candidates = Iterator[Scenario]

_COUNTS = ("times", "rounds", "count", "ms", "lag_ms")
_FEW_EVENTS = 16
_MOVED_APART = ("model", "disaggregated")
"""The keys of `[sim]` that take other settings along."""


def size_of(scenario: Scenario) -> tuple[int, ...]:
    """Only a smaller scenario is taken, so shrinking ends."""
    events = scenario.events
    submits = [event for event in events if isinstance(event, ev.Submit)]
    return (
        scenario.sim.disaggregated,
        sum(isinstance(event, ev.Injection) for event in events),
        len(events),
        sum(len(options_of(event)) + isinstance(event, ev.AbortAll) for event in events),
        sum(len(msgspec.to_builtins(event)) for event in events),
        sum(not isinstance(event, ev.Submit | ev.Finish) for event in events),
        len(plainer_models(scenario.sim.model)),
        len(scenario.config) + len(msgspec.to_builtins(scenario.sim)),
        time_count(scenario.sim.latency_ms),
        sum(value for value in scenario.config.values() if isinstance(value, int))
        + MAX_SLOTS * sum(value == AUTO for value in scenario.config.values()),
        sum(len(parse_runs(submit.prompt)) for submit in submits),
        sum(submit.token_count + (submit.logprob_start or 0) for submit in submits),
        sum(int(getattr(event, key, 0) or 0) for event in events for key in _COUNTS),
    )


def _with_one_server(scenario: Scenario, space: Space) -> Candidates:
    held = (key == "disaggregated" or is_for_two_servers(key, space.geometry) for key in space.held)
    for side in ev.SIDES if scenario.sim.disaggregated and not any(held) else ():
        alone = on_one_server(scenario, side, space.geometry)
        yield with_events(alone, alone.events)


def _without_injections(scenario: Scenario, space: Space) -> Candidates:
    """First, since a finding that clients alone can cause is the stronger one."""
    events = scenario.events
    yield with_events(scenario, [event for event in events if not isinstance(event, ev.Injection)])
    for index, event in enumerate(events):
        if isinstance(event, ev.Retract):
            yield _swapped(scenario, index, ev.Pause(), ev.Wait(rounds=1), ev.Resume())


def _without_events(scenario: Scenario, space: Space) -> Candidates:
    """Deleting a submit or an open takes its request's or session's other events along."""
    events, width = scenario.events, len(scenario.events)
    while width := width // 2:
        for start in reversed(range(0, len(events), width)):
            yield with_events(scenario, events[:start] + events[start + width :])


def _without_pairs(scenario: Scenario, space: Space) -> Candidates:
    """Some events can go only together, or only with a tighter pool."""
    events = scenario.events
    if len(events) > _FEW_EVENTS:
        return
    for pair in itertools.combinations(range(len(events)), 2):
        yield with_events(scenario, [event for i, event in enumerate(events) if i not in pair])
    for config in _tighter(scenario, space):
        for index in range(len(events)):
            yield with_events(
                replace(scenario, config=config), events[:index] + events[index + 1 :]
            )


def _plainer_settings(scenario: Scenario, space: Space) -> Candidates:
    sim, config, held = scenario.sim, scenario.config, space.held
    for model in () if "model" in held else plainer_models(sim.model):
        plainer = replace(sim, model=model)
        others = space.geometry.for_model(plainer, config)
        yield with_events(replace(scenario, sim=plainer, config=others), scenario.events)
    yield from _without_tiers(scenario, space)
    # Under a store the switch is implied, and to drop it would take the host along with the store.
    staying = {*space.geometry.sizes, *[HOST_CACHE] * sim.store}
    yield from _alike_on_both(scenario, space)
    for key in [key for key in config if key not in held and split_key(key)[1] not in staying]:
        others = {other: value for other, value in config.items() if other != key}
        yield with_events(replace(scenario, config=others), scenario.events)
    for key in [key for key in msgspec.to_builtins(sim) if key not in (*held, *_MOVED_APART)]:
        plainer = replace(sim, **{key: getattr(Sim(), key)})
        yield with_events(replace(scenario, sim=plainer), scenario.events)
    for tighter in _tighter(scenario, space):
        yield replace(scenario, config=tighter)
    for key, value in config.items():
        if key not in held and type(value) is int and value >= 128:
            yield replace(scenario, config=config | {key: value // 128 * 64})


def _alike_on_both(scenario: Scenario, space: Space) -> Candidates:
    """Where two servers differ in a key, give both the value of one."""
    config = scenario.config
    for key, value in config.items():
        side, name = split_key(key)
        twins = {f"{each}.{name}" for each in ev.SIDES}
        if side and twins <= config.keys() and twins.isdisjoint(space.held):
            others = {other: config[other] for other in config if other not in twins}
            yield replace(scenario, config=others | {name: value})


def _without_tiers(scenario: Scenario, space: Space) -> Candidates:
    """A tier goes with all the settings that only it reads."""
    of_store = {"store", *STORE_KEYS, *(key for key in scenario.config if "_storage_" in key)}
    of_host = {key for key in scenario.config if "hicache_" in key or key.endswith(HOST_CACHE)}
    of_host.add(HOST_CACHE)
    for keys in (of_store | of_host, of_store):
        if keys.isdisjoint(space.held):
            plain = {key: getattr(Sim(), key) for key in ("store", *STORE_KEYS)}
            config = {key: value for key, value in scenario.config.items() if key not in keys}
            plainer = replace(scenario, sim=replace(scenario.sim, **plain), config=config)
            if plainer != scenario:
                yield with_events(plainer, scenario.events)


def _tighter(scenario: Scenario, space: Space) -> Iterator[Config]:
    configs = space.geometry.tighter(scenario.sim, scenario.config, space.held.keys())
    return (config for config in configs if config != scenario.config)


def _without_options(scenario: Scenario, space: Space) -> Candidates:
    """From all events at once, since requests share a prefix only while they share a salt."""
    for name in dict.fromkeys(name for event in scenario.events for name in options_of(event)):
        plain = {ALL_OPTIONS[name].key: ALL_OPTIONS[name].plain}
        yield with_events(
            scenario, [replace(e, **plain) if name in options_of(e) else e for e in scenario.events]
        )


def _plainer_events(scenario: Scenario, space: Space) -> Candidates:
    newest = None
    for index, event in enumerate(scenario.events):
        newest = event.id if isinstance(event, ev.Submit) else newest
        if isinstance(event, ev.Wait | ev.Until) and newest is not None:
            yield _swapped(scenario, index, ev.Finish(getattr(event, "id", newest)))
        if isinstance(event, ev.AbortAll) and "abort" in space.events:
            for earlier in scenario.events[:index]:
                if isinstance(earlier, ev.Submit):
                    yield _swapped(scenario, index, ev.Abort(earlier.id, at=event.at))
        for change in _changes(event):
            yield _swapped(scenario, index, replace(event, **change))


def _changes(event: ev.Event) -> Iterator[dict[str, Any]]:
    for key, plain in (("at", None), ("session", None), ("priority", None), ("stop", ())):
        if getattr(event, key, plain) != plain and (key == "at" or isinstance(event, ev.Submit)):
            yield {key: plain}
    if isinstance(event, ev.Fail):
        yield from ({"pool": None}, {"id": None}, {"side": None}, {"ms": None})
        if event.call != "message":
            yield {"how": "miss", "ms": None}
    if isinstance(event, ev.Routed) and event.side:
        yield from ({"side": None, "lag_ms": None}, {"lag_ms": None})
    elif isinstance(event, ev.Sided) and event.side:
        yield {"side": None}
    for name in options_of(event):
        yield {ALL_OPTIONS[name].key: ALL_OPTIONS[name].plain}
    if getattr(event, "logprob_start", None):
        yield {"logprob_start": 0}
    for key in ("generate", "n", "logprob_start", *_COUNTS):
        for less in lower(int(getattr(event, key, 0) or 0)):
            yield {key: less}
    if isinstance(event, ev.Submit):
        runs = parse_runs(event.prompt)
        for kept in lower(len(runs)):
            rest = sum(count for _, count in runs[kept:])
            yield {"prompt": format_runs(runs[:kept])}
            yield {"prompt": format_runs([*runs[:kept], (runs[kept - 1][0], rest)])}
        for index, (token, count) in list(enumerate(runs))[:_FEW_EVENTS]:
            for less in lower(count):
                yield {"prompt": format_runs([*runs[:index], (token, less), *runs[index + 1 :]])}


def _shorter_together(scenario: Scenario, space: Space) -> Candidates:
    """Cut a run short in every prompt that starts with it, so that the prefix stays shared."""
    submits = [event for event in scenario.events if isinstance(event, ev.Submit)]
    firsts = sorted({parse_runs(submit.prompt)[0] for submit in submits})
    for token, count in firsts:
        for cut in (count - less for less in lower(count)):
            yield replace(scenario, events=tuple(_cut(e, token, cut) for e in scenario.events))


def _cut(event: ev.Event, token: int, cut: int) -> ev.Event:
    if isinstance(event, ev.Submit):
        first, count = parse_runs(event.prompt)[0]
        if first == token and count > cut:
            return replace(event, prompt=format_tokens(event.tokens[cut:]))
    return event


def lower(number: int) -> list[int]:
    """Smaller numbers to try. Those a multiple of 64 away keep a length beside its boundary."""
    choices = (1, 2, number % 64, number % 64 + 64, number // 2, number - 128, number - 64)
    nearby = (number * 3 // 4, number - 16, number - 4, number - 1)
    return sorted({choice for choice in (*choices, *nearby) if 1 <= choice < number})


def _swapped(scenario: Scenario, index: int, *events: ev.Event) -> Scenario:
    return with_events(scenario, scenario.events[:index] + events + scenario.events[index + 1 :])


Pass = Callable[[Scenario, Space], Candidates]

DELETIONS: tuple[Pass, ...] = (_without_injections, _without_events, plainer_latencies)
"""These leave the settings and the remaining events as they are."""
PASSES: tuple[Pass, ...] = (
    _with_one_server,
    _without_injections,
    _without_events,
    _without_options,
    _plainer_settings,
    plainer_latencies,
    _shorter_together,
    _plainer_events,
    _without_pairs,
)

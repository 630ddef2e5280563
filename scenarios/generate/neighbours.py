"""Scenarios that differ from one only in timing, which is all that a harmless change moves.

Lengths move by a few tokens at most, and pools keep their sizes. Further off, a prompt that a
change has stopped from fitting would look like one that never fitted.
"""

import itertools
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from slotsim.scenarios import events as ev
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import with_events
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.generate.timing import retimed
from slotsim.scenarios.prompts import format_runs, parse_runs
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.sides import split_key
from slotsim.scenarios.writer import dumps

MOST_NEIGHBOURS = 160
_SHIFTS = (1, -1, 2, -2, 3, -3, 4, -4)
_TURN_MS = 3
"""Less than any forward takes, so that the shifts meet every turn nearby."""


def neighbours(scenario: Scenario, space: Space) -> list[Scenario]:
    """Those that are one step away, of each kind in turn, and then some that are two or three."""
    found: dict[str, Scenario] = {}
    for each in _one_step(scenario, space)[: MOST_NEIGHBOURS * 2 // 3]:
        found.setdefault(dumps(each), each)
    for number in range(2 * MOST_NEIGHBOURS):
        dice, far = seeded(0, number), scenario
        for _ in range(dice.between(2, 3)):
            far = dice.pick(_one_step(far, space) or [far])
        if len(found) < MOST_NEIGHBOURS:
            found.setdefault(dumps(far), far)
        else:
            break
    found.pop(dumps(scenario), None)
    return list(found.values())


def _one_step(scenario: Scenario, space: Space) -> list[Scenario]:
    kinds = (
        _rescheduled(scenario, space),
        _repaced(scenario, space),
        _reordered(scenario),
        _resized(scenario),
        retimed(scenario, space),
    )
    return [each for row in itertools.zip_longest(*kinds) for each in row if each and each.events]


def _rescheduled(scenario: Scenario, space: Space) -> Iterator[Scenario]:
    """Other batches, and other orders of admission and eviction."""
    for config in space.geometry.retimed(scenario.sim, scenario.config, space.held.keys()):
        if {split_key(key)[1] for key in config.keys() - scenario.config.keys()} <= space.keys:
            yield replace(scenario, config=config)


def _repaced(scenario: Scenario, space: Space) -> Iterator[Scenario]:
    """An event comes a little earlier or later, or the cache has lost something by then."""
    events = scenario.events
    pools = space.geometry.shape_of(scenario.sim, scenario.config).pools
    pauses: list[ev.Event] = [ev.Wait(rounds=rounds) for rounds in (1, 2, 3, 5)]
    pauses += [ev.Evict(pool, 1) for pool in pools if "evict" in space.events]
    for index in range(1, len(events)):
        before, (last, *after) = events[: index - 1], events[index - 1 :]
        yield with_events(scenario, (*before, after[0], last, *after[1:]))
        if isinstance(last, ev.Wait | ev.Until):
            yield with_events(scenario, (*before, *after))
        waits: list[ev.Event] = []
        if isinstance(last, ev.Submit | ev.Until):
            waits = [until(last.id) for until in (ev.Prefill, ev.Decode, ev.Finish)]
        for pause in (*pauses, *waits):
            yield with_events(scenario, (*before, last, pause, *after))


def _reordered(scenario: Scenario) -> Iterator[Scenario]:
    """A request arrives at quite another point, as if the queue had been sorted another way."""
    events = scenario.events
    for index, event in enumerate(events):
        others = (*events[:index], *events[index + 1 :])
        for place in range(len(events)) if isinstance(event, ev.Submit) else ():
            if abs(place - index) > 1:
                yield with_events(scenario, (*others[:place], event, *others[place:]))


def _resized(scenario: Scenario) -> Iterator[Scenario]:
    for shift, (index, event) in itertools.product(_SHIFTS, enumerate(scenario.events)):
        changes: list[dict[str, Any]] = []
        if isinstance(event, ev.Submit):
            *start, (token, count) = parse_runs(event.prompt)
            changes = [{"generate": event.generate + shift}] * (
                event.generate > 0 and event.generate + shift > 0
            )
            if count + shift > 0:
                changes.append({"prompt": format_runs([*start, (token, count + shift)])})
        elif isinstance(event, ev.Wait) and event.rounds and event.rounds + shift > 0:
            changes = [{"rounds": event.rounds + shift}]
        for key in ("at", "ms", "lag_ms"):
            if time_ms := getattr(event, key, None):
                moved = (time_ms + shift * _TURN_MS, time_ms * 2 ** (shift / 4))
                changes += [{key: float(round(each))} for each in moved if each >= 1]
        for change in changes:
            events = list(scenario.events)
            events[index] = replace(event, **change)
            yield replace(scenario, events=tuple(events))

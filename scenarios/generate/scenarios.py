"""Draw a whole scenario, or vary one that reached something new."""

from collections.abc import Iterable

from msgspec.structs import replace

from slotsim.scenarios import events as ev
from slotsim.scenarios.generate.configs import (
    draft_in,
    draw_settings,
    with_drawn_core,
    with_drawn_tuning,
)
from slotsim.scenarios.generate.dice import Dice
from slotsim.scenarios.generate.options import with_drawn_timeouts
from slotsim.scenarios.generate.servers import may_split
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.generate.timing import with_drawn_latencies
from slotsim.scenarios.generate.traffic import Traffic
from slotsim.scenarios.options import TIMEOUTS, options_of
from slotsim.scenarios.prompts import format_runs, parse_runs
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.sides import split_key
from slotsim.scenarios.writer import with_settings

MOST_EVENTS = 60
"""Many short scenarios try more configurations than a few long ones, and shrink sooner."""
_ACTIONS = (2, 3, 4, 6, 8, 8, 12, 12, 20)
_RICH_ACTIONS = (1, 2, 2, 3, 3, 4, 4, 6, 8)
"""With tiers or two servers, an action is several requests, each with transfers to wait for."""
_TWO_SERVERS_PERCENT = 12


def draw_scenario(dice: Dice, space: Space) -> Scenario:
    scenario = _draw(dice, space)
    # It comes late, so a seed's traffic for one server is the same with it and without.
    if may_split(space) and draft_in(dice, space).wants("disaggregated", _TWO_SERVERS_PERCENT):
        scenario = _draw(dice, replace(space, held={**space.held, "disaggregated": True}))
    return with_drawn_tuning(dice, space, scenario)


def _draw(dice: Dice, space: Space) -> Scenario:
    sim, config = draw_settings(dice, space)
    traffic = Traffic(dice, space, sim, config)
    traffic.start()
    is_rich = traffic.has_tiers or traffic.has_two_servers
    for _ in range(dice.pick(_RICH_ACTIONS if is_rich else _ACTIONS)):
        traffic.act()
    traffic.end()
    sim = with_drawn_timeouts(dice, space, sim)
    scenario = Scenario(events=tuple(traffic.events), sim=sim, config=config)
    return with_drawn_latencies(dice, space, scenario)


def vary(dice: Dice, space: Space, scenario: Scenario) -> Scenario:
    for _ in range(dice.pick((1, 1, 2, 3))):
        change = dice.weighted({_insert: 5, _new_ending: 3, _delete: 2, _nudge: 3, _reconfigure: 2})
        scenario = change(dice, space, scenario) if scenario.events else scenario
    scenario = with_drawn_core(dice, space, with_events(scenario, scenario.events[:MOST_EVENTS]))
    return with_drawn_tuning(dice, space, scenario)


def vary_around(dice: Dice, space: Space, scenario: Scenario, request: str) -> Scenario:
    """Mostly change this request's lengths, or what happens to it while it is young."""
    events = enumerate(scenario.events)
    found = [at for at, event in events if isinstance(event, ev.Submit) and event.id == request]
    if not found or dice.chance(35):
        return vary(dice, space, scenario)
    if dice.chance(45):
        for _ in range(dice.pick((1, 1, 2))):
            scenario = _nudged(dice, scenario, found[0])
        return scenario
    cut = found[0] + dice.pick((1, 1, 1, 2, 3))
    start = _grown(dice, space, scenario, cut, dice.between(1, 3)).events
    rest = scenario.events[cut:] if dice.chance(60) else ()
    return with_events(scenario, (*start, *rest)[:MOST_EVENTS])


def with_events(scenario: Scenario, events: Iterable[ev.Event]) -> Scenario:
    """The scenario with these events, less those whose request, session or pool is not there."""
    kept = list(events)
    pools: list[str] = list(scenario.sim.pools)
    if scenario.has_host_cache:
        pools += map(ev.on_host, scenario.sim.pools)
    may_stream = scenario.config.get("enable_streaming_session")
    opens = (event for event in kept if isinstance(event, ev.Open))
    sessions = {None} | {event.session for event in opens if may_stream or not event.streaming}
    kept = [event for event in kept if getattr(event, "session", None) in sessions]
    requests = {None} | {event.id for event in kept if isinstance(event, ev.Submit)}
    kept = [event for event in kept if getattr(event, "id", None) in requests]
    kept = [event for event in kept if getattr(event, "pool", None) in (None, *pools)]
    if not scenario.sim.store:
        kept = [event for event in kept if not (isinstance(event, ev.Fail) and event.is_stores)]
    return replace(scenario, events=tuple(kept))


def fitted(scenario: Scenario, space: Space) -> Scenario | None:
    """Its traffic under the held settings, less the keys that the engine lacks, if that can run."""
    messages = [event for event in scenario.events if isinstance(event, ev.Message)]
    if not (
        space.held.get("model", scenario.sim.model) == scenario.sim.model
        and (scenario.sim.max_uncached_tokens is None or "max_uncached_tokens" in space.keys)
        and all(getattr(scenario.sim, key) is None or key in space.keys for key in TIMEOUTS)
        and (not scenario.sim.store or space.held.get("store", "store" in space.keys))
        and (
            not scenario.sim.disaggregated
            or space.held.get("disaggregated", "disaggregated" in space.keys)
        )
        and all(event.do in space.events for event in messages)
        and all(space.options.issuperset(options_of(event)) for event in messages)
        and all(getattr(event, "exit", None) in (None, *space.refusal_exits) for event in messages)
    ):
        return None
    core = scenario.sim.tree_core if scenario.sim.tree_core in space.tree_cores else "python"
    keys = space.keys.difference(space.geometry.displaced(scenario.config, space.held))
    plain = Scenario(
        events=scenario.events,
        sim=replace(scenario.sim, tree_core=core),
        config={key: value for key, value in scenario.config.items() if split_key(key)[1] in keys},
    )
    held = with_events(with_settings(plain, space.held), scenario.events)
    return held if held.events else None


def _grown(dice: Dice, space: Space, scenario: Scenario, cut: int, actions: int) -> Traffic:
    traffic = Traffic(dice, space, scenario.sim, scenario.config, scenario.events)
    for event in scenario.events[:cut]:
        traffic.add(event)
    for _ in range(actions):
        traffic.act()
    return traffic


def _cut(dice: Dice, scenario: Scenario) -> int:
    """Where to add events: anywhere, but most often right after a disruption."""
    calm = ev.Submit | ev.Until | ev.Wait
    cuts = enumerate(scenario.events, 1)
    return dice.weighted({cut: 1 if isinstance(event, calm) else 3 for cut, event in cuts})


def _insert(dice: Dice, space: Space, scenario: Scenario) -> Scenario:
    cut = _cut(dice, scenario)
    start = _grown(dice, space, scenario, cut, dice.between(1, 2)).events
    return replace(scenario, events=(*start, *scenario.events[cut:]))


def _new_ending(dice: Dice, space: Space, scenario: Scenario) -> Scenario:
    traffic = _grown(dice, space, scenario, _cut(dice, scenario), dice.between(0, 4))
    traffic.end()
    return with_events(scenario, traffic.events)


def _delete(dice: Dice, space: Space, scenario: Scenario) -> Scenario:
    start = dice.below(len(scenario.events))
    end = start + dice.pick((1, 1, 2, 4))
    return with_events(scenario, scenario.events[:start] + scenario.events[end:])


def _nudge(dice: Dice, space: Space, scenario: Scenario) -> Scenario:
    return _nudged(dice, scenario, dice.below(len(scenario.events)))


def _nudged(dice: Dice, scenario: Scenario, index: int) -> Scenario:
    """Move one length or one wait a little: the bug is often one token or one turn away."""
    events = list(scenario.events)
    event, shift = events[index], dice.pick((1, -1, 2, -2, 3, -3))
    if isinstance(event, ev.Submit) and dice.chance(60):
        *start, (token, count) = parse_runs(event.prompt)
        count = max(count + dice.pick((shift, shift, 64, -64)), 1)
        events[index] = replace(event, prompt=format_runs([*start, (token, count)]))
    elif isinstance(event, ev.Submit) and event.generate:
        events[index] = replace(event, generate=max(event.generate + shift, 1))
    elif isinstance(event, ev.Wait) and event.rounds:
        events[index] = replace(event, rounds=max(event.rounds + shift, 1))
    elif index:
        events[index - 1 : index + 1] = [event, events[index - 1]]
    return replace(scenario, events=tuple(events))


def _reconfigure(dice: Dice, space: Space, scenario: Scenario) -> Scenario:
    """The same traffic under other settings, keeping those that the events were aimed at."""
    aimed_at = space.geometry.aimed_at
    kept = {key: value for key, value in scenario.config.items() if split_key(key)[1] in aimed_at}
    kept |= {key: True for key in ("store", "disaggregated") if getattr(scenario.sim, key)}
    if scenario.sim.connector:
        kept["connector"] = scenario.sim.connector
    held = {"model": scenario.sim.model, **kept, **space.held}
    sim, config = draw_settings(dice, replace(space, held=held))
    sim = with_drawn_timeouts(dice, space, sim)
    return with_drawn_latencies(dice, space, replace(scenario, sim=sim, config=config))

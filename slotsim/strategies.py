"""Hypothesis strategies, on the same generator as `slotsim fuzz`.

>>> from hypothesis import given, settings
>>> import slotsim
>>> @settings(deadline=None, max_examples=5)
... @given(scenarios(model="mamba", config={"page_size": 1}))
... def test_slots_are_conserved(scenario):
...     slotsim.check(scenario)
>>> test_slots_are_conserved()
"""

import os
from collections.abc import Mapping
from random import Random
from typing import Any

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from msgspec.structs import replace

from slotsim import api
from slotsim.backend.registry import record_of
from slotsim.backend.settings import check_safe
from slotsim.backend.shared.geometry import GEOMETRY
from slotsim.scenarios.generate.configs import draw_settings
from slotsim.scenarios.generate.dice import Dice
from slotsim.scenarios.generate.options import with_drawn_timeouts
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.space import CLIENT_EVENTS, Space
from slotsim.scenarios.generate.traffic import ACTIONS, Traffic
from slotsim.scenarios.options import OPTIONS, TIMEOUTS
from slotsim.scenarios.reader import located
from slotsim.scenarios.scenario import Replay, Scenario
from slotsim.scenarios.writer import checked_settings
from slotsim.sim.search.plan import space_for
from slotsim.sim.workers.kept import workers_for

__all__ = ["scenarios", "state_machine"]

_RANDOMS = st.randoms(use_true_random=False)


def scenarios(
    *,
    model: str | None = None,
    config: Mapping[str, Any] | None = None,
    injections: bool = True,
    options: bool = False,
    backend: str | None = None,
    engine: str | os.PathLike[str] | None = None,
) -> st.SearchStrategy[Scenario]:
    """Scenarios that both the built-in engine and SGLang can run, or else scenarios for vLLM.

    They are for vLLM if `backend` and `engine` say so, or the variables that `check` also reads.
    `model` and the keys of `[sim]` or `[config]` in `config` are held, and the rest is drawn.
    Without `injections`, there is only what clients can do. With `options`, clients also send
    `n`, salts and the rest, `abort_all` and plain sessions, and the server may have timeouts.
    A backend of your own must offer those.
    """
    space = _space(model, config, injections, options)

    @st.composite
    def slotsim_scenarios(draw: st.DrawFn, space: Space) -> Scenario:
        return draw_scenario(_dice(draw(_RANDOMS)), space)

    # An engine is then imported as the test starts, and neither at collection nor in a timed draw.
    return st.deferred(lambda: slotsim_scenarios(_on_engine(space, backend, engine)))


def state_machine(
    *,
    model: str | None = None,
    config: Mapping[str, Any] | None = None,
    injections: bool = True,
    options: bool = False,
    **target: Any,
) -> type[RuleBasedStateMachine]:
    """A machine with one rule for each thing that a client does. `target` is as for `check`.

    Use it as `TestSlots = state_machine(backend="sglang").TestCase`. The engine may be in another
    process, so the rules only queue events, and they are replayed and checked at the end.
    """
    common = _space(model, config, injections, options)

    class Slots(RuleBasedStateMachine):
        traffic: Traffic | None = None

        @initialize(random=_RANDOMS)
        def configure(self, random: Random) -> None:
            space = _on_engine(common, target.get("backend"), target.get("engine"))
            sim, self.config = draw_settings(_dice(random), space)
            self.sim = with_drawn_timeouts(_dice(random), space, sim)
            self.traffic = Traffic(_dice(random), space, self.sim, self.config)

        def teardown(self) -> None:
            if self.traffic is not None and self.traffic.events:
                events = tuple(self.traffic.events)
                api.check(Scenario(events=events, sim=self.sim, config=self.config), **target)

    machine: Any = type("SlotMachine", (Slots,), {name: _rule(name) for name in ACTIONS})
    machine.TestCase.settings = settings(
        deadline=None, stateful_step_count=20, suppress_health_check=[HealthCheck.too_slow]
    )
    return machine  # type: ignore[no-any-return]


def _rule(name: str) -> Any:
    def act(machine: Any) -> None:
        machine.traffic.actions[name]()

    act.__name__ = name
    return precondition(lambda machine: name in machine.traffic.actions)(rule()(act))


def _dice(random: Random) -> Dice:
    return Dice(lambda bound: random.randint(0, bound - 1))


def _on_engine(space: Space, backend: str | None, engine: str | os.PathLike[str] | None) -> Space:
    target = api.target_for(Replay(), backend, engine)
    if not record_of(target).has_own_strategies:
        return space
    own = space_for(workers_for(target), space)
    options = own.options if space.options else frozenset()
    return replace(own, events=own.events & space.events, options=options)


def _space(
    model: str | None, config: Mapping[str, Any] | None, injections: bool, options: bool
) -> Space:
    with located("slotsim.strategies", ""):
        held = checked_settings({**(config or {}), **({"model": model} if model else {})})
        check_safe(held)
    space = Space(geometry=GEOMETRY, held=held)
    if not injections:
        space = replace(space, events=CLIENT_EVENTS)
    if not options:
        return space
    events, keys = space.events | {"abort_all"}, space.keys.union(TIMEOUTS)
    return replace(space, events=events, keys=keys, options=frozenset(OPTIONS))

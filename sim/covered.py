"""Run a scenario with coverage of the engine's ownership code."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from slotsim.backend.coverage.watch import the_watch
from slotsim.backend.protocol import Engine
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.results import Moment, Result
from slotsim.sim.runner import execute
from slotsim.sim.workers.pulse import heartbeat


class Seer(Protocol):
    def see(self, moment: Moment) -> None: ...


Made = TypeVar("Made", bound=Seer)


def covered(
    scenario: Scenario,
    engine: Engine,
    make: Callable[[], Made],
    has_news: Callable[[Result], bool] = lambda _: False,
) -> tuple[Result, frozenset[int], Made]:
    """The result, the points that its steps hit, and the observer that was made for it.

    The first run to need a module or a cached value runs code that no later one does. It is made
    again for its points, so that those depend on the scenario alone. The result is the first's,
    since a fault may be in just that code. `has_news` can give a further reason to make it again.
    """
    branches: set[int] = set()
    seer, watch = make(), the_watch()
    if engine.code is None:
        result = execute(scenario, engine, observers=[seer.see], in_part=True)
        if has_news(result):
            execute(scenario, engine, observers=[(seer := make()).see], in_part=True)
        return result, frozenset(), seer
    at_start = []

    def attempt() -> Result:
        observers = [seer.see, lambda moment: branches.update(moment.branches)]
        return execute(
            scenario,
            engine,
            observers=observers,
            on_start=lambda: at_start.append(watch.history()),
            in_part=True,
        )

    with watch.on(engine.code, lambda: heartbeat(1)):
        result = attempt()
        has_filled = at_start != [watch.history()]
        if has_news(result) or has_filled:
            branches.clear()
            seer = make()
            attempt()
    return result, frozenset(branches), seer

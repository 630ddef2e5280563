"""Time drawn scenarios with one setting on and off, in this process."""

import time
from collections.abc import Iterator, Sequence

from slotsim.backend import loading
from slotsim.backend.protocol import Target
from slotsim.errors import ScenarioError
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.servers import on_one_server
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.writer import with_settings
from slotsim.sim.results import Result
from slotsim.sim.runner import execute
from slotsim.sim.search.plan import space_for
from slotsim.sim.workers.inline import InlineWorkers

Pair = dict[bool, tuple[Result, float]]
"""One scenario's result and processor seconds, with the setting on and off."""


def timed_pairs(target: Target, held: Space, key: str, scenario_count: int) -> Iterator[Pair]:
    """The two sides take turns at going first, so that a warm cache favours neither.

    A scenario that either side refuses is left out.
    """
    engine = loading.load(target)
    space = space_for(InlineWorkers(target, engine), held)
    for run in range(scenario_count):
        drawn, pair = draw_scenario(seeded(0, run), space), {}
        alone = drawn.sim.disaggregated and on_one_server(drawn, "prefill", space.geometry)
        try:
            for is_on in (True, False)[:: 1 if run % 2 else -1]:
                whole = drawn if is_on or key != "disaggregated" else alone
                scenario, started = with_settings(whole, {key: is_on}), time.process_time()
                pair[is_on] = execute(scenario, engine), time.process_time() - started
        except ScenarioError:
            continue
        yield pair


def cost_text(pairs: Sequence[Pair]) -> str:
    on, off = (
        sum(pair[side][0].steps for pair in pairs) / sum(pair[side][1] for pair in pairs)
        for side in (True, False)
    )
    return f"{len(pairs)} scenarios: {on:,.0f} steps/s, {off:,.0f} without, {off / on:.2f}x"

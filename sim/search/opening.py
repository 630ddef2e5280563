"""Choose what a new campaign replays first, from the scenarios that earlier ones have kept."""

import contextlib
import functools
from collections.abc import Sequence

from msgspec import to_builtins

from slotsim.backend.protocol import Engine
from slotsim.errors import ScenarioError, Uncheckable
from slotsim.scenarios.generate.scenarios import fitted
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.limits import time_limit_s
from slotsim.sim.search.corpus import Corpus
from slotsim.sim.workers.protocol import Job, Workers, in_order

FIRST_REPLAYS = 128
"""Past these, only every other run is a replay, or a long list would leave no time to search."""


def open_with(corpus: Corpus, kept: Sequence[Scenario], workers: Workers, space: Space) -> None:
    """Leave out of the first replays what the engine refuses, or they could be a whole search.

    Such scenarios were kept under other held settings, or for another version of the engine.
    """
    fitting = [each for scenario in kept if (each := fitted(scenario, space))]
    fitting = [each for each in fitting if space.absent.isdisjoint(to_builtins(each.sim))]
    first, later = fitting[:FIRST_REPLAYS], fitting[FIRST_REPLAYS:]
    jobs = (Job(functools.partial(_is_refused, each), time_limit_s(each)) for each in first)
    answers = zip(first, in_order(workers, jobs), strict=True)
    first = [scenario for scenario, is_refused in answers if is_refused is not True]
    corpus.opening, corpus.first_replays = first + later, len(first)


def _is_refused(scenario: Scenario, engine: Engine) -> bool:
    with contextlib.suppress(Exception, SystemExit):  # The run itself will report these.
        try:
            engine.build(scenario, record=False).close()
        except ScenarioError as error:
            return not isinstance(error, Uncheckable)
    return False

"""Make a failing scenario as small as it can be while it still shows the same fault."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.simpler import PASSES, Pass, size_of
from slotsim.scenarios.writer import dumps
from slotsim.sim.novelty.known import KnownFault
from slotsim.sim.results import Finding, Result
from slotsim.sim.search.campaign import Discovery
from slotsim.sim.search.plan import space_for
from slotsim.sim.search.trials import Explains, always, try_each
from slotsim.sim.workers.protocol import Workers

MOST_TRIES = 3000
MOST_TRIES_OF_A_HANG = 6
"""Each try that still hangs costs the whole time limit."""

Keeps = Callable[[Discovery, Scenario, Result], Finding | None]
"""An oracle's test of a smaller scenario."""


def shrink(
    workers: Workers,
    discovery: Discovery,
    space: Space,
    keeps: Keeps,
    *,
    faults: Sequence[KnownFault] = (),
    passes: Sequence[Pass] = PASSES,
    explains: Explains = always,
) -> None:
    """Shrink the discovery in place, leaving the held settings alone."""
    for _ in simplifications(workers, discovery, space, keeps, faults, set(), passes, explains):
        pass


def simplifications(
    workers: Workers,
    discovery: Discovery,
    space: Space,
    keeps: Keeps,
    faults: Sequence[KnownFault],
    tried: set[str],
    passes: Sequence[Pass] = PASSES,
    explains: Explains = always,
) -> Iterator[None]:
    """Yield each time that the discovery has become smaller. `tried` takes each try's text."""
    most_tries = MOST_TRIES_OF_A_HANG if discovery.hangs else MOST_TRIES

    def untried(candidates: Iterator[Scenario]) -> Iterator[Scenario]:
        size = size_of(discovery.scenario)
        for candidate in candidates:
            if candidate.events and size_of(candidate) < size and dumps(candidate) not in tried:
                yield candidate

    def improve(candidates: Iterator[Scenario]) -> bool:
        # Workers try several at once, but the first in order wins, so their number is unseen.
        while group := list(itertools.islice(candidates, workers.count)):
            results = [trial.result for trial in try_each(workers, group, faults, explains)]
            for candidate, result in zip(group, results, strict=True):
                if len(tried) >= most_tries:
                    return False
                tried.add(dumps(candidate))
                if result and (finding := keeps(discovery, candidate, result)):
                    discovery.finding, discovery.result = finding, result
                    discovery.scenario = candidate
                    return True
        return False

    space = space_for(workers, space)
    improved = True
    while improved and len(tried) < most_tries:
        improved = False
        for simplify in passes:
            while improve(untried(simplify(discovery.scenario, space))):
                improved = True
                yield
    discovery.shrunk = len(tried) < most_tries

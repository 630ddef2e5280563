"""Fuzz in a mutant's own process: as one of its tests, or for the test that it lacks."""

import contextlib
import functools
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from slotsim.backend.protocol import Engine
from slotsim.errors import SlotsimError
from slotsim.scenarios.generate.dice import Dice
from slotsim.scenarios.generate.scenarios import draw_scenario, vary
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.reader import Source
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.limits import START_LIMIT_S
from slotsim.sim.mutation.records import Swap
from slotsim.sim.mutation.reporter import Reporter
from slotsim.sim.mutation.suite import FUZZ, Suite
from slotsim.sim.mutation.swap import in_force
from slotsim.sim.novelty.oracle import Contrast
from slotsim.sim.results import Finding, Result
from slotsim.sim.runner import execute
from slotsim.sim.search.budget import Budget
from slotsim.sim.search.campaign import Campaign, Discovery, new_campaign
from slotsim.sim.search.consumers import consume, shrinking
from slotsim.sim.search.feedback import Coverage
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.loop import search
from slotsim.sim.search.plan import space_for
from slotsim.sim.search.source import Draws
from slotsim.sim.workers.inline import InlineWorkers

NEARBY_PERCENT = 70
"""A scenario that already reaches a survivor is the best place to look for one that kills it."""


def fuzz_as_test(
    suite: Suite, engine: Engine, reporter: Reporter, *, strict: bool
) -> Campaign | None:
    limit_s = START_LIMIT_S if strict else suite.batch_limit_s
    reporter.begin(FUZZ, limit_s)
    workers = InlineWorkers(suite.target, engine, functools.partial(reporter.allow, limit_s))
    try:
        campaign = fuzz(workers, replace(suite.plan, shrink=False), oracle=suite.oracle)
        if campaign.troubles and not campaign.new:
            raise SlotsimError(campaign.troubles[0].message)
        if campaign.is_empty:
            raise SlotsimError("most of the search's runs served no request, so it tested little.")
    except SlotsimError as error:
        if strict:
            raise
        reporter.end(kind="error", message=str(error))
        return None
    if campaign.new:
        finding = campaign.new[0].finding
        reporter.end(kind=finding.kind, message=finding.message, finding=finding)
    else:
        reporter.end()
    return campaign


def missing_test(
    suite: Suite,
    swaps: Sequence[Swap],
    nearby: Sequence[Source],
    seconds: float,
    engine: Engine,
    reporter: Reporter,
) -> Discovery | None:
    """A small scenario that fails with the mutant, and is clean without it."""
    before_job = functools.partial(reporter.allow, suite.batch_limit_s)
    workers = InlineWorkers(suite.target, engine, before_job)
    # The suite's own seed has been tried, if it fuzzes.
    plan = replace(suite.plan, seed=suite.plan.seed + 1, runs=None, time_s=seconds)
    campaign, space = new_campaign(workers, plan.seed), space_for(workers, plan.space)
    fresh = functools.partial(_draw, [source.scenario for source in nearby])
    source, feedback = Draws(campaign, plan, space, fresh), Coverage(campaign, space.geometry)
    with contextlib.ExitStack() as mutant:
        mutant.enter_context(in_force(swaps))
        oracle = _Unmutated(mutant, swaps, engine, before_job)
        events = search(source, feedback, oracle, Budget(plan), workers=workers, campaign=campaign)
        consume(shrinking(events, campaign, workers, space, oracle), campaign)
    return next(iter(campaign.new), None)


class _Unmutated(Contrast):
    """The other version is this process, with the mutant taken out for one run."""

    def __init__(
        self,
        mutant: contextlib.ExitStack,
        swaps: Sequence[Swap],
        engine: Engine,
        before_run: Callable[[], None],
    ) -> None:
        super().__init__()
        self._mutant, self._swaps = mutant, swaps
        self._engine, self._before_run = engine, before_run

    def is_inherited(self, scenario: Scenario, result: Result, finding: Finding) -> bool:
        """The scenario is to be a test, so any failure without the mutant rules it out."""
        self._mutant.close()
        self._before_run()
        try:
            return bool(execute(scenario, self._engine).findings)
        finally:
            self._mutant.enter_context(in_force(self._swaps))


def _draw(nearby: Sequence[Scenario], dice: Dice, space: Space) -> Scenario:
    if nearby and dice.chance(NEARBY_PERCENT):
        return vary(dice, space, nearby[dice.below(len(nearby))])
    return draw_scenario(dice, space)

"""Fuzz in a mutant's own process: as one of its tests, or for the test that it lacks."""

import contextlib
import functools
from collections.abc import Sequence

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
from slotsim.sim.novelty.oracle import Telling
from slotsim.sim.runner import execute
from slotsim.sim.search.campaign import Campaign, Discovery
from slotsim.sim.search.fuzz import fuzz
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
    plan = replace(
        suite.plan,
        seed=suite.plan.seed + 1,  # The suite's own seed has been tried, if it fuzzes.
        runs=None,
        time_s=seconds,
        draw=functools.partial(_draw, [source.scenario for source in nearby]),
    )
    with contextlib.ExitStack() as mutant:

        def is_clean_without(scenario: Scenario) -> bool:
            mutant.close()
            before_job()
            try:
                return not execute(scenario, engine).findings
            finally:
                mutant.enter_context(in_force(swaps))

        mutant.enter_context(in_force(swaps))
        workers = InlineWorkers(suite.target, engine, before_job)
        return next(iter(fuzz(workers, plan, oracle=Telling(is_clean_without)).new), None)


def _draw(nearby: Sequence[Scenario], dice: Dice, space: Space) -> Scenario:
    if nearby and dice.chance(NEARBY_PERCENT):
        return vary(dice, space, nearby[dice.below(len(nearby))])
    return draw_scenario(dice, space)

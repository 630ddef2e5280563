"""Fuzz in a mutant's own process: as one of its tests, or for the test that it lacks."""

import functools
import time
from collections.abc import Sequence

from msgspec.structs import replace

from slotsim.backend.protocol import Engine
from slotsim.errors import SlotsimError
from slotsim.scenarios.generate.dice import Dice
from slotsim.scenarios.generate.scenarios import draw_scenario, vary
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.reader import Source
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.mutation.records import Swap
from slotsim.sim.mutation.suite import FUZZ, Suite
from slotsim.sim.mutation.swap import in_force
from slotsim.sim.mutation.watch import START_LIMIT_S, Reporter
from slotsim.sim.results import Cause
from slotsim.sim.runner import execute
from slotsim.sim.search.campaign import Campaign, Discovery
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.shrink import shrink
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
        campaign = fuzz(workers, replace(suite.plan, shrink=False))
        if campaign.troubles and not campaign.new:
            raise SlotsimError(campaign.troubles[0].message)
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
    workers = InlineWorkers(
        suite.target, engine, functools.partial(reporter.allow, suite.batch_limit_s)
    )
    deadline = time.monotonic() + seconds
    not_its_doing: set[Cause] = set()
    plan = replace(
        suite.plan,
        seed=suite.plan.seed + 1,  # The suite's own seed has been tried, if it fuzzes.
        runs=None,
        shrink=False,
        draw=functools.partial(_draw, [source.scenario for source in nearby]),
        wanted=lambda finding: finding.cause not in not_its_doing,
    )

    def is_clean(scenario: Scenario) -> bool:
        return not execute(scenario, engine).findings

    while (left_s := deadline - time.monotonic()) > 0:
        with in_force(swaps):
            found = fuzz(workers, replace(plan, time_s=left_s)).new
        if not found:
            break
        if is_clean(found[0].scenario):
            small = replace(found[0])
            with in_force(swaps):
                shrink(workers, small, plan)
            return small if is_clean(small.scenario) else found[0]
        not_its_doing.update(finding.cause for finding in found[0].result.findings)
        plan = replace(plan, seed=plan.seed + 1)
    return None


def _draw(nearby: Sequence[Scenario], dice: Dice, space: Space) -> Scenario:
    if nearby and dice.chance(NEARBY_PERCENT):
        return vary(dice, space, nearby[dice.below(len(nearby))])
    return draw_scenario(dice, space)

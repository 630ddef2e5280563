"""The one search: run a source's scenarios on workers, and take in the results in run order."""

import contextlib
import functools
from collections import deque
from collections.abc import Generator

from slotsim.backend.registry import record_of
from slotsim.errors import SlotsimError
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.results import leading
from slotsim.sim.search.budget import Budget
from slotsim.sim.search.campaign import Campaign, Discovery
from slotsim.sim.search.corpus import FIRST_LEAD, horizon
from slotsim.sim.search.events import Events, Judging, RunEnded, SearchEvent
from slotsim.sim.search.feedback import Feedback
from slotsim.sim.search.interrupts import uninterrupted
from slotsim.sim.search.source import ScenarioSource
from slotsim.sim.search.tally import REPEAT_EVERY, Tally
from slotsim.sim.search.trials import Parcel, Trial, always, never
from slotsim.sim.workers.protocol import Workers

GIVE_UP_RUNS = 100
"""If none of this many scenarios runs, the settings are at fault."""
MOST_REFUSALS_COMPARED = 40


def search(
    source: ScenarioSource,
    feedback: Feedback,
    oracle: Oracle,
    budget: Budget,
    *,
    workers: Workers,
    campaign: Campaign,
) -> Events:
    """Add runs to the campaign until the budget ends, or the consumer closes the events."""
    tally, earlier_s = Tally(campaign), campaign.seconds
    budget.start()
    with contextlib.closing(_trials(source, oracle, budget, workers, campaign)) as trials:
        while not _is_over(campaign, budget) and (pair := next(trials, None)):
            (scenario, trial), run = pair, campaign.runs
            campaign.seconds = earlier_s + budget.seconds
            with budget.judging():
                found = yield from _judge(scenario, trial, oracle, budget, campaign, tally)
            is_out_of_time = budget.is_out_of_time
            with uninterrupted():
                events = tally.enter(scenario, trial, found, is_replay=source.is_replay(run))
                feedback.learn(run, scenario, trial, found)
            yield from events
            yield RunEnded(found)
            if is_out_of_time and campaign.info:
                break
    campaign.ended_at_a_finding = budget.ends_at_a_finding and bool(campaign.new)
    if campaign.info is None:
        reason = campaign.troubles[0].message if campaign.troubles else campaign.last_refusal
        raise SlotsimError(f"no scenario could run: {reason or 'this shard has no runs.'}")


def _is_over(campaign: Campaign, budget: Budget) -> bool:
    if campaign.info is None:
        return campaign.runs - campaign.refused_replays >= GIVE_UP_RUNS
    return budget.ends_at_a_finding and bool(campaign.new)


def _trials(
    source: ScenarioSource, oracle: Oracle, budget: Budget, workers: Workers, campaign: Campaign
) -> Generator[tuple[Scenario, Trial], None, None]:
    """Queue as many runs as the campaign's horizon allows, and as keep every worker busy."""
    size, drawn = min(record_of(workers.target).runs_per_job, FIRST_LEAD), campaign.runs
    # Against a broad change many runs end at an old fault, so the oracle picks those to explain.
    is_broad = campaign.comparison is not None and campaign.comparison.is_broad
    parcel_of = functools.partial(
        Parcel, notes="marks" if is_broad else "aims", explains=never if is_broad else always
    )
    pending: deque[Parcel] = deque()
    try:
        while True:
            while len(pending) < 3 * workers.count and horizon(drawn + size - 1) <= campaign.runs:
                runs = list(filter(budget.allows, range(drawn, drawn + size)))
                if not runs:
                    break
                scenarios = [source.scenario_for(run) for run in runs]
                repeat = [index for index, run in enumerate(runs) if run % REPEAT_EVERY == 0]
                pending.append(parcel_of(workers, scenarios, oracle.faults, repeat=repeat))
                drawn += len(runs)
            if not pending:
                return
            parcel = pending.popleft()
            yield from zip(parcel.scenarios, parcel.trials(), strict=True)
    finally:
        while pending:
            pending.pop().cancel()


def _judge(
    scenario: Scenario,
    trial: Trial,
    oracle: Oracle,
    budget: Budget,
    campaign: Campaign,
    tally: Tally,
) -> Generator[SearchEvent, None, tuple[Discovery, ...]]:
    """The run's findings, each with its standing. This may take long, and Ctrl-C may end it."""
    result = trial.result
    if result is None:
        drawn_refusals = campaign.refused_runs - campaign.refused_replays
        is_compared = trial.refusal is not None and drawn_refusals < MOST_REFUSALS_COMPARED
        if is_compared and oracle.is_newly_refused(scenario):
            campaign.newly_refused += 1
            campaign.newly_refused_models.setdefault(scenario.sim.model, trial.refusal or "")
        return ()
    oracle.see(scenario, result)
    run, seconds = budget.number_of(campaign.runs), campaign.seconds
    found = tuple(
        Discovery(finding=each, scenario=scenario, result=result, run=run, found_after_s=seconds)
        for each in leading(result.findings)
    )
    try:
        for discovery in found:
            yield Judging(discovery)
            oracle.rule(discovery)
            if discovery.standing == "unjudged" and budget.ends_at_a_finding:
                oracle.settle(discovery)
    except SlotsimError as error:
        yield from tally.enter_trouble(scenario, f"a finding could not be judged: {error}")
        return ()
    return found

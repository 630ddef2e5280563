"""Run a scenario again with a recorder, so that no run pays for a picture that nobody asked for."""

import functools
from collections.abc import Sequence

from slotsim.backend.protocol import Engine, Target
from slotsim.errors import SlotsimError
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.limits import time_limit_s
from slotsim.sim.ran import Ran
from slotsim.sim.repro.records import Repro, Reproduction
from slotsim.sim.results import Result
from slotsim.sim.runner import execute
from slotsim.sim.search.campaign import Campaign, Discovery
from slotsim.sim.timeline.recorder import Recorder
from slotsim.sim.timeline.records import Recorded, Run, Timeline
from slotsim.sim.workers.kept import perform
from slotsim.sim.workers.protocol import Lost

MOST_TIMELINES = 24


def record_runs(runs: Sequence[Ran]) -> list[Recorded[Ran]]:
    """The failing ones come first."""
    ordered = sorted(runs, key=lambda ran: not ran.result.findings)
    return _record_all([(ran, ran.target, ran.source.scenario, ran.result) for ran in ordered])


def record_campaign(campaign: Campaign) -> list[Recorded[Discovery]]:
    shown = (*campaign.new, *campaign.having("known"))
    return _record_all([(one, campaign.target, one.scenario, one.result) for one in shown])


def record_repro(repro: Repro) -> list[Recorded[Reproduction]]:
    return _record_all([(one, one.target, one.scenario, one.result) for one in repro.reproductions])


def _record_all(runs: Sequence[tuple[Run, Target, Scenario, Result]]) -> list[Recorded[Run]]:
    """A timeline that cannot be had, or that Ctrl-C cuts short, costs only the picture."""
    recorded: list[Recorded[Run]] = []
    why_no_more = f"a page holds {MOST_TIMELINES}. Run this scenario alone."
    for run, target, scenario, result in runs[:MOST_TIMELINES]:
        try:
            recorded.append(Recorded(run, timeline_of(target, scenario, result)))
        except SlotsimError as error:
            recorded.append(Recorded(run, None, str(error)))
        except KeyboardInterrupt:
            why_no_more = "the recording was interrupted."
            break
    return recorded + [Recorded(run, None, why_no_more) for run, *_ in runs[len(recorded) :]]


def timeline_of(target: Target, scenario: Scenario, result: Result) -> Timeline:
    """The history of the run that gave `result`. Any other run's is refused."""
    if not result.steps:
        raise SlotsimError("the engine's process hung or died, and its steps were lost with it.")
    work = functools.partial(_record, scenario=scenario, steps=result.steps, digest=result.digest)
    timeline = perform(target, work, 2 * time_limit_s(scenario))
    if isinstance(timeline, Lost):
        raise SlotsimError(f"the engine's process {timeline.reason} while it was recorded.")
    return timeline


def _record(engine: Engine, *, scenario: Scenario, steps: int, digest: str) -> Timeline:
    recorder = Recorder(scenario, steps)
    on_launch = recorder.bars.see_launch
    again = execute(scenario, engine, record=True, observers=[recorder], on_launch=on_launch)
    if (again.steps, again.digest) != (steps, digest):
        raise SlotsimError("the scenario ran differently when it was recorded.")
    return recorder.timeline()

"""Run a scenario again with a recorder, so that no run pays for a picture that nobody asked for."""

import functools

from slotsim.backend.protocol import Engine, Target
from slotsim.errors import SlotsimError
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.limits import time_limit_s
from slotsim.sim.results import Result
from slotsim.sim.runner import execute
from slotsim.sim.timeline.recorder import Recorder
from slotsim.sim.timeline.records import Timeline
from slotsim.sim.workers.kept import perform
from slotsim.sim.workers.protocol import Lost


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
    again = execute(scenario, engine, record=True, observers=[recorder])
    if (again.steps, again.digest) != (steps, digest):
        raise SlotsimError("the scenario ran differently when it was recorded.")
    return recorder.timeline()

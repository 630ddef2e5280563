"""Run one scenario on a target, wherever its engine lives."""

import functools
from collections.abc import Sequence

from slotsim.backend import registry
from slotsim.backend.protocol import Engine, Target
from slotsim.backend.settings import check_config
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.blame import examine
from slotsim.sim.limits import time_limit_s
from slotsim.sim.lost import result_of
from slotsim.sim.novelty.known import KnownFault
from slotsim.sim.novelty.witnesses import with_names
from slotsim.sim.results import Result
from slotsim.sim.workers.kept import perform
from slotsim.sim.workers.protocol import Job, Workers, call


def run_on(
    target: Target, scenario: Scenario, *, trace: bool = False, faults: Sequence[KnownFault] = ()
) -> Result:
    """A finding that is one of `faults` carries its name."""
    check_config(registry.record_of(target), scenario.config)  # Before any fetch or import.
    work = functools.partial(_run, scenario, trace, faults)
    return result_of(perform(target, work, time_limit_s(scenario)), target, scenario)


def run_with(workers: Workers, scenario: Scenario, faults: Sequence[KnownFault] = ()) -> Result:
    job = Job(functools.partial(_run, scenario, False, faults), time_limit_s(scenario))
    return result_of(call(workers, job), workers.target, scenario)


def _run(scenario: Scenario, trace: bool, faults: Sequence[KnownFault], engine: Engine) -> Result:
    return with_names(examine(engine, scenario, trace=trace), scenario, faults, engine)

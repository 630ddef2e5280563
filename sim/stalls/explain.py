"""Add to a stall's finding what its request waits for."""

from slotsim.backend.protocol import Engine
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.results import Result


def with_wait(result: Result, scenario: Scenario, engine: Engine) -> Result:
    return result

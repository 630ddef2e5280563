"""The search finds what is planted, blind, shrinks it well, and raises no false alarm."""

import pytest
from hypothesis import Phase, given, settings

import slotsim
from slotsim.backend import targets
from slotsim.backend.protocol import Target
from slotsim.scenarios.reader import planted_specimen_names, read_specimen
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import Plan
from slotsim.sim.workers.start import start_workers

SLOW = ("host-sync", "load-back-overtakes", "flush-keeps-group", "swa-deferred-remap")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.slow if name in SLOW else ())
        for name in planted_specimen_names()
    ],
)
def test_each_planted_fault_is_found_and_shrinks_to_8_events(name, tmp_path):
    with start_workers(targets.choose(read_specimen(name).scenario.replay), 1) as workers:
        found = fuzz(workers, Plan(runs=3000, out=tmp_path)).new[0]
    assert found.shrunk and len(found.scenario.events) <= 8
    assert found.finding.cause in [finding.cause for finding in slotsim.run(found.path).findings]
    assert slotsim.run(found.path, fault="none").verdict == "pass"


@pytest.mark.slow
def test_the_unfaulted_engine_is_clean_and_every_situation_is_reached():
    with start_workers(Target(), 1) as workers:
        campaign = fuzz(workers, Plan(runs=800, out=None))
    assert (campaign.discoveries, campaign.troubles, campaign.refused_runs) == ([], [], 0)
    assert campaign.never_reached == []
    assert campaign.repeated_runs == 16


@settings(max_examples=60)
@given(slotsim.strategies.scenarios())
@pytest.mark.slow
def test_reference_and_torch_take_the_same_steps(scenario):
    assert slotsim.check(scenario).digest == slotsim.check(scenario, backend="torch").digest


@given(slotsim.strategies.scenarios(model="swa", config={"page_size": 4}, injections=False))
def test_strategies_hold_what_they_are_told_to(scenario):
    assert (scenario.sim.model, scenario.config["page_size"]) == ("swa", 4)
    assert not {event.do for event in scenario.events} & {"refuse", "evict", "retract", "drop"}


def test_a_property_test_fails_on_a_fault_with_a_scenario_that_replays():
    @settings(phases=[Phase.generate])
    @given(slotsim.strategies.scenarios(model="mamba"))
    def conserved(scenario):
        slotsim.check(scenario, fault="ping-pong-keep-leak")

    with pytest.raises(slotsim.CheckFailed, match="leak: mamba slot") as caught:
        conserved()
    printed = "format = 1" + str(caught.value).partition("format = 1")[2]
    assert slotsim.run(slotsim.loads(printed)).digest == caught.value.result.digest


TestSlots = slotsim.strategies.state_machine().TestCase


def test_the_state_machine_fails_on_a_fault():
    machine = slotsim.strategies.state_machine(model="mamba", fault="donate-and-free")
    machine.TestCase.settings = settings(machine.TestCase.settings, phases=[Phase.generate])
    with pytest.raises(slotsim.CheckFailed, match="double-owner"):
        machine.TestCase().runTest()

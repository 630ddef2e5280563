"""vLLM's fixed bugs are red on the last release that had each, and green on the next."""

from functools import partial

import pytest
from msgspec.structs import replace
from vllm_backend import cases

from slotsim.backend.registry import record_named
from slotsim.scenarios.reader import read_specimen
from slotsim.sim.novelty.known import published_faults
from slotsim.sim.novelty.witnesses import first_that_fits, survey
from slotsim.sim.workers.protocol import Job, call
from slotsim.sim.workers.start import start_workers

pytestmark = [pytest.mark.vllm, pytest.mark.slow]

RELEASES = {
    "short-chunk-state-cached": ("0.26.0", "0.27.1"),
    "queued-abort-offloaded": ("0.26.0", "0.27.1"),
    "spent-states-kept": ("0.29.0", "0.30.0"),
}


def test_these_are_all_the_specimens():
    assert RELEASES.keys() == record_named("vllm").specimens_fixed_in.keys()


@pytest.mark.parametrize("name", RELEASES)
def test_a_specimen_is_red_and_then_green(name):
    case = read_specimen(name).scenario
    red, green = (cases.run(case, replace(cases.NEWEST, engine=each)) for each in RELEASES[name])
    assert red.findings[0].matches(case.expect)
    assert green.findings == ()
    assert green.served


@pytest.mark.parametrize("release", ["0.26.0", "0.27.1", "0.29.0", "0.30.0"])
def test_the_listed_faults_are_those_that_the_release_has(release):
    faults = published_faults(cases.NEWEST)
    states = cases.in_worker(survey, faults, target=replace(cases.NEWEST, engine=release))
    present = {name for name, state in states.items() if state == "present"}
    assert present == {fault.name for fault in faults if release in fault.entry.releases}


def test_a_cure_fits_in_a_worker_that_has_not_yet_imported_its_module():
    target = replace(cases.NEWEST, engine="0.26.0")
    faults = [each for each in published_faults(target) if each.name == "last-token-offloaded"]
    fault = replace(faults[0], is_vouched_for=True)
    result = cases.run(fault.witness, target)
    work = partial(first_that_fits, [fault], result.findings[0], result, fault.witness)
    with start_workers(target, 1) as fresh:
        assert call(fresh, Job(work, 120)) == fault


def test_a_store_that_a_reset_has_dropped_is_no_leak():
    """0.30.0 goes idle without hearing of its end."""
    events = (*cases.served("a", "50*16"), {"do": "wait", "rounds": 1}, {"do": "flush"})
    sim = {"connector": "offloading", "latency_ms": {"write": 20}}
    case = cases.scenario(*events, model="mamba", sim=sim, block_size=16)
    assert cases.run(case, replace(cases.NEWEST, engine="0.30.0")).findings == ()

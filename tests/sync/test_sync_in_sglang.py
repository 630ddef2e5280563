"""`--check sync` on SGLang 1.0.1: silent as published, and red at a planted line."""

import functools

import msgspec
import pytest
from sync.sglang_waits import WAITS, run_with_wait

import slotsim
from slotsim.backend.protocol import Target
from slotsim.sim.dispatch import run_on
from slotsim.sim.workers.kept import perform

pytestmark = pytest.mark.sglang

WATCHED = Target(backend="sglang", engine="1.0.1", check="sync")


def specimen(name, core="python"):
    scenario = slotsim.load(name)
    return msgspec.structs.replace(
        scenario, sim=msgspec.structs.replace(scenario.sim, tree_core=core)
    )


@pytest.mark.parametrize("core", ["python", "rust"])
@pytest.mark.parametrize("name", ["host-sync", "stale-checkpoint", "swa-deferred-remap"])
def test_its_host_tensors_our_hooks_and_the_stand_in_model_raise_no_alarm(name, core):
    result = run_on(WATCHED, specimen(name, core))
    assert result.findings == ()
    assert any("syncs" in blind for blind in result.info.unchecked) == (core == "rust")


@pytest.mark.parametrize(
    ("wait", "station", "function"),
    [
        ("scalar", "prefill", "_do_alloc"),
        ("list", "prefill", "_do_alloc"),
        ("back", "donate", "free"),
    ],
)
def test_a_planted_wait_is_caught_at_its_line_and_station(wait, station, function):
    scenario = specimen("host-sync")
    result = perform(WATCHED, functools.partial(run_with_wait, WAITS[wait], scenario), 120)
    (site,) = {finding.site for finding in result.findings}
    assert site.startswith("sglang/srt/mem_cache/allocator/mamba.py:")
    assert (station, function) in {(one.station, one.function) for one in result.findings}
    assert result.digest == run_on(WATCHED, scenario).digest

"""`--check sync` on the torch pool: clean as it is, and red at each planted line."""

import json
import linecache
from pathlib import Path

import msgspec
import pytest
from typer.testing import CliRunner

import slotsim
from slotsim.backend import loading
from slotsim.backend.builtin import host_sync, torch_device
from slotsim.backend.builtin.torch_pool import TorchMemory
from slotsim.backend.protocol import Target
from slotsim.cli import app
from slotsim.errors import SlotsimError
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.space import Space
from slotsim.sim.runner import execute
from slotsim.sim.search.plan import space_for
from slotsim.sim.workers.inline import InlineWorkers

PATTERNS = {
    "track_indices": ("track_indices", ".item()", "reads a scalar"),
    "free_list": ("take", "[list(range(count))]", "host list"),
    "append_free": ("append_free", ".tolist()", "to the host"),
    "clear_states": ("clear_states", "[slots] = 0", "Python scalar"),
}
FUNCTIONS = [function for function, _, _ in PATTERNS.values()]


def line_at(site):
    file, line = site.split(":")
    return linecache.getline(str(Path(__file__).parents[2] / file), int(line))


@pytest.mark.slow
def test_drawn_scenarios_show_no_sync_and_keep_references_digest():
    watched, reference = loading.load(Target(backend="torch", check="sync")), loading.load(Target())
    space, reached = space_for(InlineWorkers(Target(), watched), Space()), set()
    for run in range(25):
        scenario = draw_scenario(seeded(0, run), space)
        result = execute(scenario, watched, record=run % 5 == 0)
        assert (result.findings, result.digest) == ((), execute(scenario, reference).digest)
        reached |= result.reached.keys()
    assert {"copy-on-write", "donation-running", "donation-finished"} <= reached


@pytest.mark.parametrize("method", PATTERNS)
def test_each_pattern_alone_is_caught_at_its_line(monkeypatch, method):
    function, code, why = PATTERNS[method]
    clean = slotsim.check("host-sync", fault="none")
    monkeypatch.setattr(TorchMemory, method, getattr(host_sync.HostSync, method))
    result = slotsim.run("host-sync", fault="none")
    (site,) = {finding.site for finding in result.findings}
    assert code in line_at(site)
    assert result.digest == clean.digest
    for finding in result.findings:
        assert (finding.kind, finding.function) == ("sync", function)
        assert "(predicted)" in finding.message
        assert why in finding.note


def test_a_line_is_reported_once_for_each_station_with_its_count_and_first_step():
    result = slotsim.run("host-sync", trace=True)
    reads = [finding for finding in result.findings if finding.function == "track_indices"]
    # Each of the two requests has one checkpoint due in its prefill, and one at depth 128.
    assert [(finding.station, finding.count) for finding in reads] == [
        ("prefill", 2),
        ("decode", 2),
    ]
    assert reads[0].step == next(line.step for line in result.trace if line.station == "prefill")


def test_only_the_check_shows_the_fault():
    assert slotsim.run("host-sync", check="none").findings == ()


def test_syncs_are_reported_after_the_finding_that_ends_the_run(monkeypatch):
    monkeypatch.setattr(TorchMemory, "free_list", host_sync.HostSync.free_list)
    leak, *syncs = slotsim.run("refusal-leak", backend="torch", check="sync").findings
    assert (leak.kind, bool(leak.life)) == ("leak", True)
    assert {finding.kind for finding in syncs} == {"sync"}


def test_a_pool_whose_device_cannot_be_followed_is_refused_rather_than_passed(monkeypatch):
    monkeypatch.setattr(torch_device, "find_device", lambda _: torch_device.Device("cpu"))
    with pytest.raises(SlotsimError, match="cannot tell which"):
        slotsim.run("host-sync")


@pytest.mark.parametrize("allowed_count", [3, 4])
def test_run_fails_only_on_syncs_that_the_project_does_not_know(
    tmp_path, monkeypatch, allowed_count
):
    allowed = FUNCTIONS[-allowed_count:]
    known = [{"kind": "sync", "function": function} for function in allowed]
    project = msgspec.toml.encode({"tool": {"slotsim": {"known": known}}})
    (tmp_path / "pyproject.toml").write_bytes(project)
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(app, ["run", "host-sync", "--json"])
    report = json.loads(done.stdout)
    assert done.exit_code == (allowed_count < 4)
    assert {finding["function"] for finding in report["findings"]} == {*FUNCTIONS} - {*allowed}
    assert "take" in {finding["function"] for finding in report["allowed"]}
    assert "allowed: sync in step 1" in CliRunner().invoke(app, ["run", "host-sync"]).stdout

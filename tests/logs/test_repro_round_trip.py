"""SGLang writes its own log while it fails, and `repro` is given only that."""

from pathlib import Path

import pytest
from logs.planted_leak import TRAFFIC

pytestmark = pytest.mark.sglang

PLUGIN = f"{Path(__file__).with_name('planted_leak.py')}:plant"


def round_trip(cli, tmp_path, scenario, *flags):
    log = tmp_path / "server.log"
    assert cli("run", scenario, *flags, env={"SLOTSIM_ENGINE_LOG": str(log)}).returncode == 1
    done = cli("repro", log, *flags, "--runs", 400, "--json")
    assert done.returncode == 1, done.stderr
    finding = done.json["findings"][0]
    assert finding["events"] <= 8
    assert finding["confirmed"]
    assert not finding["evidence"]
    return done.json, finding


@pytest.mark.slow
def test_a_pool_that_runs_out(cli, tmp_path):
    report, finding = round_trip(cli, tmp_path, "lazy-donation-starved", "--engine", "0.5.22")
    assert report["config"]["mamba_radix_cache_strategy"] == "extra_buffer_lazy"
    assert (finding["kind"], finding["station"]) == ("crash", "donate")
    assert "components/mamba.py:" in finding["site"]
    assert finding["name"] == "lazy-donation-starved"


@pytest.mark.slow
def test_a_planted_leak_that_the_idle_check_reports(cli, tmp_path):
    (tmp_path / "twins.toml").write_text(TRAFFIC)
    flags = ("--engine", "1.0.1", "--plugin", PLUGIN)
    report, finding = round_trip(cli, tmp_path, "twins.toml", *flags)
    assert (report["log"]["pool"], report["log"]["delta"]) == ("mamba", -1)
    assert (finding["kind"], finding["pool"], finding["station"]) == ("leak", "mamba", "donate")
    saved = (tmp_path / finding["scenario_at_log_sizes"]).read_text()
    assert "max_total_tokens = 65536" in saved
    assert "mamba_max_states_per_path" not in saved


@pytest.mark.slow
def test_a_plain_traceback_from_the_pool_code(cli, tmp_path):
    (tmp_path / "twins.toml").write_text(TRAFFIC)
    flags = ("--engine", "1.0.1", "--plugin", f"{PLUGIN}_a_crash")
    report, finding = round_trip(cli, tmp_path, "twins.toml", *flags)
    log = report["log"]
    assert (log["verdict"], log["exception"]) == ("crash", "AttributeError")
    assert (finding["kind"], finding["function"]) == ("crash", log["function"])

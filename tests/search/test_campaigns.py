"""`slotsim fuzz` and `shrink` as a user runs them, and what can go wrong around them."""

import functools
import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from documented import assert_documented
from msgspec.structs import replace

import slotsim
from slotsim.sim.project import read_project

TOYS = Path(__file__).parents[1] / "toy_backend.py"
LEAKY = ("--fault", "refusal-leak", "--keep-going", "--json")


def essence(done):
    keys = ("kind", "station", "function", "scenario", "events", "run", "hits")
    findings = [{key: finding[key] for key in keys} for finding in done.json["findings"]]
    return done.json["digest"], done.json["steps"], done.json["reached"], findings


@pytest.mark.slow
def test_the_number_of_workers_changes_nothing(cli):
    one, three = (cli("fuzz", *LEAKY, "--runs", 160, "--workers", count) for count in (1, 3))
    assert essence(one) == essence(three)
    assert one.returncode == 1 and one.json["findings"][0]["hits"] > 1


@pytest.mark.slow
def test_a_campaign_resumes_as_if_it_had_never_stopped(cli):
    cli("fuzz", "--runs", 91, "--out", "night")
    resumed = cli("fuzz", "--runs", 160, "--out", "night", "--json")
    assert resumed.json["resumed_runs"] == 91
    assert essence(resumed) == essence(cli("fuzz", "--runs", 160, "--json"))
    other = cli("fuzz", "--runs", 5, "--out", "night", "--set", "model=swa", "--json")
    assert other.json["resumed_runs"] == 0


def test_a_campaign_that_has_moved_saves_only_in_its_new_folder(cli, tmp_path):
    arguments = ("fuzz", "--backend", f"{TOYS}:NeverServes", "--runs", 3, "--json", "--out")
    cli(*arguments, "old")
    (tmp_path / "old").rename(tmp_path / "new")
    resumed = cli(*arguments, "new").json
    assert resumed["resumed_runs"] and not (tmp_path / "old").exists()
    assert resumed["findings"][0]["scenario"].startswith("new/findings/")


def test_shards_split_the_runs(cli):
    parts = [cli("fuzz", "--runs", 41, "--shard", f"{part}/2", "--json").json for part in (1, 2)]
    assert [part["runs"] for part in parts] == [21, 20]
    assert sum(part["steps"] for part in parts) == cli("fuzz", "--runs", 41, "--json").json["steps"]


@pytest.mark.slow
def test_a_finding_ends_with_the_command_that_replays_it(cli, tmp_path):
    done = cli("fuzz", "--fault", "refusal-leak", "--set", "page_size=4", "--junit", "out.xml")
    command = shlex.split(done.stdout.splitlines()[-1].removeprefix("replay: slotsim "))
    replay = cli(*command, "--json")
    assert (done.returncode, replay.returncode) == (1, 1)
    assert not replay.json["differs_from_expect"]
    saved = slotsim.load(tmp_path / command[1])
    assert saved.config == replay.json["config"] and saved.config["page_size"] == 4
    assert ElementTree.parse(tmp_path / "out.xml").getroot().get("failures") == "1"


def test_a_pass_lists_what_it_never_reached(cli):
    done = cli("fuzz", "--runs", 20, "--set", "model=full")
    assert done.returncode == 0
    assert "donation-refused" in done.stdout.partition("never reached:")[2]


def test_only_new_findings_fail(cli, tmp_path, monkeypatch):
    finding = slotsim.run("refusal-leak").findings[0]
    table = '[tool.slotsim]\nknown = [{{ kind = "leak", station = "refuse", function = "{}" }}]'
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text(table.format("elsewhere"))
    with pytest.raises(slotsim.CheckFailed):
        slotsim.check("refusal-leak")
    (tmp_path / "pyproject.toml").write_text(table.format(finding.function))
    with pytest.warns(UserWarning, match="would hide any new leak"):
        assert slotsim.check("refusal-leak").findings == (replace(finding, suspects=()),)
    done = cli("fuzz", *LEAKY, "--runs", 200)
    assert (done.returncode, done.json["known"][0]["kind"]) == (0, "leak")
    (tmp_path / "pyproject.toml").write_text(
        '[tool.slotsim]\nknown = [{ kind = "leak", line = 3 }]'
    )
    assert "line 2: unknown key 'line'" in cli("fuzz").stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_an_interrupt_loses_nothing(tmp_path, stop):
    command = [sys.executable, "-m", "slotsim", "fuzz", *LEAKY, "--time", "500"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell starts a background job with SIGINT ignored, and its children inherit that.
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, cwd=tmp_path, preexec_fn=heed, **pipes) as process:
        next(line for line in process.stderr if line.startswith("found"))
        process.send_signal(stop)
        report = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, report["interrupted"]) == (1, True)
    assert slotsim.run(tmp_path / report["findings"][0]["scenario"]).verdict == "fail"


def test_a_worker_that_dies_once_costs_nothing(cli):
    toy, once = (
        cli("fuzz", "--backend", f"{TOYS}:{name}", "--runs", 30, "--json")
        for name in ("Toy", "DiesOnce")
    )
    assert (once.returncode, essence(once)) == (0, essence(toy))


def test_a_scenario_that_kills_its_process_is_saved_and_shrunk(cli):
    (finding,) = cli("fuzz", "--backend", f"{TOYS}:Dies", "--runs", 30, "--json").json["findings"]
    assert (finding["kind"], finding["events"]) == ("crash", 1)
    assert f"--backend {TOYS}:Dies" in finding["replay"]


def test_a_scenario_that_hangs_is_saved(cli, tmp_path):
    env = {"SLOTSIM_HANG_SECONDS": "1"}
    done = cli("fuzz", "--backend", f"{TOYS}:Hangs", "--runs", 3, "--json", env=env)
    (finding,) = done.json["findings"]
    assert finding["kind"] == "stall"
    events = slotsim.load(tmp_path / finding["scenario"]).events
    assert any(getattr(event, "generate", 0) > 3 for event in events)


def test_a_run_that_does_not_repeat_is_no_pass(cli):
    done = cli("fuzz", "--backend", f"{TOYS}:Unrepeatable", "--runs", 10)
    assert done.returncode == 2
    assert "INCOMPLETE" in done.stdout and "ran differently twice" in done.stdout


def test_a_search_skips_what_the_engine_refuses_but_not_what_it_cannot_check(cli):
    refuses, hides = (
        cli("fuzz", "--backend", f"{TOYS}:{name}", "--runs", 30, "--json")
        for name in ("RefusesWindows", "HidesWindows")
    )
    assert refuses.returncode == 0 and refuses.json["refused_runs"] > 0
    assert (hides.returncode, hides.json["verdict"], hides.json["refused_runs"]) == (2, "fail", 0)
    assert hides.json["errors"][0]["message"] == "its window pool is unknown."


@pytest.mark.slow
def test_shrink_keeps_the_cause_and_the_users_file(cli, tmp_path):
    noise = "".join(
        f'{{ do = "submit", id = "n{n}", prompt = "{n}*30 5", generate = 9 }},\n'
        f'{{ do = "finish", id = "n{n}" }}, {{ do = "evict", pool = "kv", count = 3 }},\n'
        for n in range(9)
    )
    text = slotsim.dumps(slotsim.load("refused-donation-leak")).replace("[\n", f"[\n{noise}", 1)
    (tmp_path / "big.toml").write_text(text)
    before = slotsim.run(tmp_path / "big.toml").findings[0]
    report = cli("shrink", "big.toml", "--json").json
    assert_documented("shrink", report)
    (after,) = report["findings"]
    assert (after["kind"], after["function"]) == (before.kind, before.function)
    assert (before.injected, after["injected"], after["events"]) == (True, False, 2)
    assert (tmp_path / "big.toml").read_text() == text
    assert cli("shrink", "big.toml", "--fault", "none").returncode == 0


def test_shrink_leaves_a_file_that_it_wrote_as_the_user_has_edited_it(cli, tmp_path):
    backend = ("--backend", f"{TOYS}:NeverServes", "--json")
    (tmp_path / "a.toml").write_text(
        'events = [{do = "submit", id = "a", prompt = "7", generate = 1}]'
    )
    saved = tmp_path / cli("shrink", "a.toml", *backend).json["findings"][0]["scenario"]
    saved.write_text(text := f"# Seen in production.\n{saved.read_text()}")
    assert cli("shrink", saved, *backend).returncode == 1
    assert saved.read_text() == text


@pytest.mark.slow
def test_the_printed_known_entry_covers_its_own_finding_and_no_other_pools(cli, tmp_path):
    report = cli("fuzz", "--fault", "lazy-donation-starved").stdout
    entry = report.partition("[tool.slotsim] known: ")[2].splitlines()[0]
    (tmp_path / "pyproject.toml").write_text(f"[tool.slotsim]\nknown = [{entry}]")
    finding = slotsim.run("lazy-donation-starved").findings[0]
    (keys,) = read_project(tmp_path).known
    assert keys.covers(finding) and not keys.covers(replace(finding, pool="mamba"))

"""Whatever becomes of a stream, a file or one scenario, the rest of the result arrives."""

import functools
import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

import slotsim
from slotsim.backend.protocol import Target
from slotsim.errors import SlotsimError
from slotsim.reports.bisect import bisect_cases, bisect_json
from slotsim.scenarios.reader import read_specimen
from slotsim.sim import bisect
from slotsim.sim.ran import Ran
from slotsim.sim.timeline import replay

# Python would cut its own bytecode files short, and later runs would fail on them.
LIMIT = "export PYTHONDONTWRITEBYTECODE=1; prlimit --pid $$ --fsize=100"
TESTS = str(Path(__file__).parents[1])
OWN_BACKEND = f"""
import atexit, os, sys, time
sys.path.append({TESTS!r})
from toy_backend import Toy

print("imported")
atexit.register(print, "leaving")

class Noisy(Toy):
    def release(self, submit):
        print("released")
        os.write(1, b"by its descriptor\\n")
        del self.held[submit.id]

def interrupted(scenario, *, record):
    if scenario.title:
        open("begun", "w").close()
        time.sleep(60)
    return Toy(scenario, record=record)
"""


@pytest.mark.parametrize(
    ("scenario", "ending", "exit_code"),
    [
        ("clean", "| true", 0),
        ("clean", "2>&1 | true", 0),
        ("leak", "--json | true", 1),
        ("clean", ">&- 2>&-", 0),
        ("clean", "> /dev/full", 2),
    ],
)
def test_the_files_and_the_exit_code_outlive_standard_output(
    shell, tmp_path, scenario, ending, exit_code
):
    done = shell(f"slotsim run {scenario}.toml --junit x.xml --html x.html {ending}")
    assert done.returncode == exit_code
    assert ElementTree.parse(tmp_path / "x.xml").find(".//testcase") is not None
    assert "data-timeline=" in (tmp_path / "x.html").read_text()
    assert ("cannot write to standard output" in done.stderr) == (exit_code == 2)


@pytest.mark.parametrize(
    "command",
    [
        "fuzz --fault open-group-dropped --runs 200 --out night",
        "shrink leak.toml",
        "repro server.log --fault refusal-leak --runs 2",
    ],
)
def test_a_finding_that_cannot_be_saved_is_printed_with_its_scenario(shell, command):
    done = shell(f"{LIMIT}; slotsim {command}")
    assert done.returncode == 1 and "not saved: cannot write" in done.stdout
    printed = re.search(r"^format = 1$.*?^\[expect]$.*?\n\n", done.stdout, re.MULTILINE | re.DOTALL)
    assert slotsim.run(slotsim.loads(printed[0])).findings[0].kind == "leak"
    (found,) = json.loads(shell(f"{LIMIT}; slotsim {command} --json").stdout)["findings"]
    assert (found["scenario"], found["scenario_text"].strip()) == (None, printed[0].strip())


def test_a_search_that_cannot_keep_its_state_is_reported_and_no_pass(shell):
    done = shell(f"{LIMIT}; slotsim fuzz --runs 3 --out night")
    assert done.returncode == 2
    assert "INCOMPLETE  3 runs" in done.stdout and "error: cannot write night" in done.stdout


def test_a_file_that_cannot_be_written_costs_no_other_form(shell, tmp_path):
    done = shell("slotsim run leak.toml --json --junit /dev/full --html x.html")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (2, "fail")
    assert "cannot write /dev/full" in done.stderr and (tmp_path / "x.html").exists()


@pytest.mark.parametrize("command", ["run clean.toml", "shrink clean.toml", "fuzz --runs 3"])
def test_what_a_backend_prints_stays_out_of_the_report(cli, tmp_path, command):
    (tmp_path / "own.py").write_text(OWN_BACKEND)
    done = cli(*command.split(), "--backend", "own:Noisy", "--json", "--html", "x.html")
    assert done.json["findings"][0]["kind"] == "leak"
    assert {"imported", "released", "by its descriptor", "leaving"} <= {*done.stderr.split("\n")}


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_a_form_that_is_sent_to_standard_output_has_it_alone(cli, name):
    done = cli("run", "leak.toml", "--junit", name)
    assert (done.returncode, ElementTree.fromstring(done.stdout).get("failures")) == (1, "1")
    assert cli("run", "leak.toml", "--junit", name, "--json").returncode == 2


@pytest.mark.parametrize("text", ["events = []\n[config]\nenable_lmcache = true", "["])
def test_one_bad_file_in_a_batch_is_one_error_case(cli, tmp_path, text):
    (tmp_path / "bad.toml").write_text(text)
    outputs = ("--json", "--junit", "x.xml", "--html", "x.html")
    done = cli("run", "clean.toml", "bad.toml", "leak.toml", *outputs)
    assert done.returncode == 2 and "error: bad.toml, line" in done.stderr
    assert [each["verdict"] for each in done.json["scenarios"]] == ["pass", "error", "fail"]
    assert [each["scenario"] for each in done.json["errors"]] == ["bad.toml"]
    suite = ElementTree.parse(tmp_path / "x.xml").getroot()
    assert [suite.get(key) for key in ("tests", "errors", "failures")] == ["3", "1", "1"]
    assert suite.find(".//testcase[@name='bad.toml']/error") is not None
    assert "1 pass, 1 fail, 1 not run" in (tmp_path / "x.html").read_text()


def test_a_batch_with_an_error_is_no_pass(cli):
    done = cli("run", "clean.toml", "missing.toml")
    assert done.stdout.endswith("INCOMPLETE  2 scenarios: 1 pass, 0 fail, 1 not run\n")
    done = cli("run", "lost.toml", "missing.toml", "--json", "--html", "x.html")
    assert (done.returncode, done.json["verdict"], len(done.json["errors"])) == (2, "fail", 2)


def test_a_wrong_flag_is_said_once_for_a_whole_batch(cli):
    done = cli("run", "clean.toml", "leak.toml", "--fault", "refusal")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_an_interrupted_batch_reports_what_it_ran(tmp_path):
    (tmp_path / "own.py").write_text(OWN_BACKEND)
    run = ["run", "clean.toml", "leak.toml", "--backend", "own:interrupted", "--json"]
    # A shell starts a background job with SIGINT ignored, and its children inherit that.
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        [sys.executable, "-m", "slotsim", *run],
        cwd=tmp_path,
        preexec_fn=heed,
        stdout=subprocess.PIPE,
    ) as process:
        while process.poll() is None and not (tmp_path / "begun").exists():
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        report = json.loads(process.communicate(timeout=60)[0])
    assert process.returncode == 130
    assert [each["verdict"] for each in report["scenarios"]] == ["pass", "error"]


def test_a_named_specimen_that_cannot_run_does_not_end_the_others(cli):
    done = cli("specimens", "host-sync", "refusal-leak", "--backend", "reference", "--json")
    assert done.returncode == 2 and "error: host-sync" in done.stderr
    assert [bool(each["runs"]) for each in done.json["specimens"]] == [False, True]


def test_a_release_that_cannot_be_fetched_does_not_end_a_bisect(monkeypatch):
    def offline(target, *_):
        raise SlotsimError(f"cannot fetch {target.engine}")

    monkeypatch.setattr(bisect, "LocalWorkers", offline)
    scenario = slotsim.load("refusal-leak")
    tried = list(bisect.try_releases(scenario, Target(backend="sglang"), ["1.0.0", "1.0.1"]))
    assert bisect_json(tried)["releases"] == {"1.0.0": "error", "1.0.1": "error"}
    assert bisect_cases(tried)[1].error == "cannot fetch 1.0.1"


def test_an_interrupted_recording_costs_only_the_pictures_that_are_left(monkeypatch):
    def record_once(*arguments, record=replay.timeline_of):
        if arguments[0].fault is None:
            raise KeyboardInterrupt
        return record(*arguments)

    monkeypatch.setattr(replay, "timeline_of", record_once)
    leak = Ran(
        read_specimen("refusal-leak"), Target(fault="refusal-leak"), slotsim.run("refusal-leak")
    )
    first, second = replay.record_runs([leak, replace(leak, target=Target())])
    assert first.timeline and not second.timeline and "interrupted" in second.why_no_timeline

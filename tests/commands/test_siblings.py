"""A flag or a form that one command takes works in the same way on its siblings."""

import re
from pathlib import Path

import pytest
import typer

import slotsim
from slotsim.backend.protocol import Target
from slotsim.cli import app
from slotsim.reports.regression import Regression, how_to_run, regression_text

ENGINE = {"--backend", "--device", "--plugin"}
REPORT = {"--json", "--junit", "--html"}
SEARCH = {"--engine", "--fault", "--check", "--set", "--time", "--runs", "--workers", "--ray"}


@pytest.mark.parametrize(
    ("names", "flags"),
    [
        ("run fuzz shrink repro bisect mutate specimens", ENGINE | REPORT),
        ("fuzz shrink repro mutate", SEARCH),
        ("run fuzz shrink repro bisect", {"--pytest"}),
        ("read", REPORT),
    ],
)
def test_siblings_take_the_same_flags(names, flags):
    for name in names.split():
        command = typer.main.get_command(app).commands[name]
        assert flags <= {flag for each in command.params for flag in each.opts}, name


@pytest.mark.parametrize("command", ["run", "shrink"])
def test_a_scenario_may_come_from_standard_input(cli, tmp_path, command):
    done = cli(command, "-", "--json", input=(tmp_path / "leak.toml").read_text())
    assert (done.returncode, done.json["findings"][0]["station"]) == (1, "refuse")
    assert "standard input, line 2" in cli(command, "-", input="\nevents = 3").stderr


def test_shrinking_keeps_what_it_has_when_its_budget_ends(cli, tmp_path):
    def shrunk(*budget):
        done = cli("shrink", "leak.toml", "--json", *budget)
        (found,) = done.json["findings"]
        assert slotsim.run(tmp_path / found["scenario"]).verdict == "fail"
        return found["shrunk"], done.json["runs"]

    assert shrunk("--time", 0) == (False, 1)
    assert shrunk("--runs", 3) == (False, 3)
    assert shrunk("--time", 500)[0]


def test_repro_takes_a_check(cli):
    flags = ("--backend", "torch", "--check", "sync", "--fault", "refusal-leak", "--runs", 2)
    done = cli("repro", "server.log", *flags)
    assert done.returncode == 1 and "check sync" in done.stdout


def test_a_logs_fault_is_a_failed_case(cli, tmp_path):
    assert cli("read", "server.log", "--junit", "x.xml").returncode == 1
    assert 'failures="1"' in (tmp_path / "x.xml").read_text()


@pytest.mark.parametrize(
    ("command", "line_count"),
    [("run leak.toml blind-reclaim", 2), ("fuzz --fault open-group-dropped --runs 200", 1)],
)
def test_each_line_that_runs_the_written_tests_fails_them(shell, command, line_count):
    said = shell(f"slotsim {command} --pytest 'my tests/test_it.py'").stderr
    lines = re.findall(r"^run it with: (.*)", said, re.MULTILINE)
    assert len(lines) == line_count
    for line in lines:
        assert re.search(r"^1 failed in", shell(f"{line} -q").stdout, re.MULTILINE)
    assert f"{line_count} passed" in shell("pytest -q 'my tests'").stdout


def test_a_written_test_runs_on_the_backend_and_with_the_plugin_that_failed():
    target = Target(backend="blocks", engine="2.0.0", plugins=("fork:plant",))
    source, names = regression_text("", [Regression("a", slotsim.load("refusal-leak"), target)])
    assert "plugins=['fork:plant']" in source
    line, warning = how_to_run(Path("it.py"), source, names)
    assert line == "run it with: pytest it.py --slotsim-backend=blocks --slotsim-engine=2.0.0"
    assert "passes over it.py" in warning

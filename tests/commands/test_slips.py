"""A slip of the hand gets one clear line, or is read as it was meant."""

import json

import pytest

from slotsim.backend import targets
from slotsim.backend.protocol import Target
from slotsim.reports.findings import replay_command
from slotsim.scenarios.scenario import Replay
from slotsim.sim.gate.base import find_sides

LONG = "a" * 300


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run clean.toml --engine '~nouser/x'", "~nouser/x is neither a release nor a folder"),
        ("run clean.toml --engine loop", "neither a release nor a folder"),
        pytest.param(f"run clean.toml --engine {LONG}", "neither a release", id="long engine"),
        ("run clean.toml --engine ''", "--engine is empty"),
        ("run clean.toml --junit loop", "cannot write loop"),
        ("run clean.toml --html loop/x.html", "cannot write loop/x.html"),
        ("run clean.toml --html '~nouser/x.html'", "no such user"),
        ("run clean.toml --html pages/", "needs its FILE"),
        ("fuzz --out loop", "cannot write loop"),
        ("read loop", "cannot read loop"),
        ("read - <&-", "standard input is empty"),
        ("run - <&-", "standard input is empty"),
        ("mutate --diff - <&-", "standard input is empty"),
        ("run clean.toml --engine 1.0.1 --plugin pl.py", "as in pl.py:FUNCTION"),
        ("run clean.toml --engine 1.0.1 --plugin pl.py:f", "there is no file pl.py"),
        ("run clean.toml --backend own.py", "as in own.py:FACTORY"),
        ("run clean.toml --html --json", "--html needs its FILE"),
        ("fuzz --out --json", "--out needs its DIR"),
        ("known add leak.toml --reason --json", "--reason needs its TEXT"),
        ("run clean.toml --engine v0.4.0", "0.4.0 is too old"),
        ("run leak.toml --pytest test_leak.txt", "Try test_leak.py"),
        ("run leak.toml --pytest test_v1.0.py", "Try test_v1_0.py"),
        ("run leak.toml --pytest slotsim.py", "cannot collect"),
        ("run leak.toml --pytest conftest.py", "cannot collect"),
    ],
)
def test_a_slip_is_one_line_and_leaves_no_file(shell, tmp_path, line, words):
    (tmp_path / "loop").symlink_to("loop")
    before = set(tmp_path.iterdir())
    done = shell(f"slotsim {line}")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    assert words in done.stderr
    assert set(tmp_path.iterdir()) == before


def test_bisect_takes_tags(cli):
    assert "0.4.0 is too old" in cli("bisect", "clean.toml", "--releases", "v0.4.0").stderr


@pytest.mark.sglang
def test_a_base_may_be_a_releases_tag():
    sides = find_sides("v0.5.22", targets.choose(engine="0.5.23"), follow=False)
    assert sides.base.engine == "0.5.22"


def test_a_tilde_that_the_shell_left_is_the_home_folder(shell, tmp_path):
    assert not shell("slotsim run clean.toml --junit=~/x.xml", HOME=f"{tmp_path}/home").returncode
    assert (tmp_path / "home" / "x.xml").exists()


def test_a_tag_is_its_release_unless_a_folder_has_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert targets.choose(engine="v1.0.1") == targets.choose(engine="1.0.1")
    (tmp_path / "v1.0.1").mkdir()
    assert targets.choose(engine="v1.0.1").engine == str(tmp_path / "v1.0.1")


@pytest.mark.parametrize(
    "command",
    [
        "run clean.toml",
        "shrink clean.toml",
        "fuzz --runs 1",
        "repro server.log --runs 1",
        "specimens refusal-leak",
        "known list",
        "mutate clean.toml --target sglang.srt:f",
    ],
)
def test_no_command_passes_on_the_built_in_engine_when_a_variable_names_another(cli, command):
    done = cli(*command.split(), env={"SLOTSIM_ENGINE": "0.4.0"})
    assert (done.returncode, done.stdout) == (2, "")
    assert "using SLOTSIM_ENGINE=0.4.0" in done.stderr and "too old" in done.stderr


def test_a_flag_wins_over_a_variable_and_a_variable_over_the_file(shell):
    def verdict(line, **variables):
        return json.loads(shell(f"slotsim run leak.toml --json {line}", **variables).stdout)

    assert verdict("", SLOTSIM_FAULT="none")["verdict"] == "pass"
    assert verdict("--fault refusal-leak", SLOTSIM_FAULT="none")["verdict"] == "fail"
    assert verdict("--backend reference", SLOTSIM_ENGINE="0.4.0")["backend"] == "reference"
    assert "no folder" in shell("slotsim run leak.toml", SLOTSIM_BASE="./nowhere").stderr


def test_a_replay_command_holds_against_the_variables(monkeypatch):
    arguments = ("a.toml", Target(fault="refusal-leak"), Replay(fault="refusal-leak"))
    assert replay_command(*arguments) == "slotsim run a.toml"
    monkeypatch.setenv("SLOTSIM_ENGINE", "1.0.1")
    assert "--backend reference" in replay_command(*arguments)


def test_a_repro_that_reproduced_nothing_is_no_pass(cli, tmp_path):
    flags = ("--fault", "blind-reclaim", "--runs", 2, "--junit", "x.xml", "--pytest", "test_x.py")
    done = cli("repro", "server.log", *flags)
    assert done.returncode == 0
    assert "\nnot reproduced  " in done.stdout and "pass" not in done.stdout
    assert '<skipped message="not reproduced"' in (tmp_path / "x.xml").read_text()
    assert not (tmp_path / "test_x.py").exists()

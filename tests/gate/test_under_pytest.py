"""`slotsim.check` and scenario files, with a base and with known faults.

Each pytest has a process of its own, since one process cannot import two small engines.
"""

import os
import subprocess
import sys

import pytest
from gate.checkouts import CURE, LEAKS_AT_FIVE, NEVER_SERVES, RENAME

import slotsim
from slotsim.backend.protocol import Target
from slotsim.sim.novelty.known import published_faults

BACKEND = "--slotsim-backend=engine.py:Engine"
CHECKS = """
import pytest
import slotsim

BACKEND = "engine.py:Engine"


def test_inherited():
    result = slotsim.check("abort.toml", backend=BACKEND, base="main")
    assert (result.verdict, result.inherited[0].function) == ("pass", "drop_running")


def test_new():
    with pytest.raises(slotsim.CheckFailed, match="base main at") as caught:
        slotsim.check("five.toml", backend=BACKEND, base="main")
    assert caught.value.result.findings[0].function == "finish"


def test_no_base():
    with pytest.raises(slotsim.CheckFailed):
        slotsim.check("abort.toml", backend=BACKEND)


def test_bad_base():
    with pytest.raises(slotsim.SlotsimError, match="no commit, branch or tag"):
        slotsim.check("plain.toml", backend=BACKEND, base="nowhere")
"""
PROPERTY = """
from hypothesis import Phase, given, settings

import slotsim


@settings(deadline=None, derandomize=True, max_examples=60, phases=[Phase.generate])
@given(slotsim.strategies.scenarios(injections=False))
def test_slots_are_conserved(scenario):
    slotsim.check(scenario)
"""
KNOWN = f"""
[[tool.slotsim.known]]
name = "abort-leak"
witness = "abort.toml"
kind = "leak"
cure = [{{ file = "engine.py", old = "{CURE[0]}", new = "{CURE[1]}" }}]
"""


@pytest.fixture
def run_pytest(repo):
    def run(*arguments):
        command = [sys.executable, "-m", "pytest", "-p", "slotsim.pytest_plugin", "-rA", *arguments]
        return subprocess.run(
            command,
            cwd=repo.path,
            env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    return run


def failed(done):
    lines = done.stdout.split("\n")
    return [line.split()[1].partition("::")[0] for line in lines if line.startswith("FAILED")]


def test_check_takes_a_base(repo, run_pytest):
    repo.write("test_slots.py", CHECKS)
    repo.edit(LEAKS_AT_FIVE)
    done = run_pytest("test_slots.py")
    assert "4 passed" in done.stdout, done.stdout


def test_scenario_files_fail_only_on_what_the_base_lacks(repo, run_pytest):
    repo.edit(LEAKS_AT_FIVE)
    base, change = repo.git("rev-parse", "main"), repo.commit()
    assert failed(run_pytest(BACKEND)) == ["abort.toml", "five.toml"]
    done = run_pytest(BACKEND, "--slotsim-base=main")
    assert failed(done) == ["five.toml"] and "passes only as inherited: leak" in done.stdout
    assert f"at {change[:12]}, base main at {base[:12]}" in done.stdout.partition("collected")[0]


@pytest.mark.slow
def test_a_property_takes_the_base_of_the_command_line(repo, run_pytest):
    repo.write("test_slots.py", PROPERTY)
    repo.edit(RENAME)
    assert "CheckFailed: leak" in run_pytest("test_slots.py", BACKEND).stdout
    assert run_pytest("test_slots.py", BACKEND, "--slotsim-base=main").returncode == 0
    repo.edit(NEVER_SERVES)
    done = run_pytest("test_slots.py", BACKEND, "--slotsim-base=main")
    assert done.returncode == 1 and "It counts because the base passes" in done.stdout


def test_a_bad_base_stops_pytest_before_any_test(repo, run_pytest):
    repo.git("remote", "add", "origin", repo.path)
    repo.write(".git/shallow", repo.git("rev-parse", "HEAD") + "\n")
    done = run_pytest(BACKEND, "--slotsim-base=release")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "--slotsim-base: " in done.stdout and "git fetch --unshallow" in done.stdout


def test_a_known_fault_passes_although_a_library_has_a_file_of_the_engines_name(repo, run_pytest):
    repo.write("pyproject.toml", KNOWN)
    repo.write("conftest.py", "import hypothesis.internal.conjecture.engine\n")
    repo.edit(LEAKS_AT_FIVE)
    done = run_pytest(BACKEND)
    assert failed(done) == ["five.toml"] and "passes only as known: leak" in done.stdout


def test_one_known_scenario_passes_although_it_serves_nothing(repo, run_pytest):
    repo.write("pyproject.toml", '[tool.slotsim]\nknown = [{ kind = "stall" }]')
    repo.edit(NEVER_SERVES)
    done = run_pytest(BACKEND, "plain.toml")
    assert done.returncode == 0 and "would hide any new stall" in done.stdout


def test_a_variable_that_is_neither_yes_nor_no_is_refused(monkeypatch):
    monkeypatch.setenv("SLOTSIM_ALLOW_KNOWN", "off")
    with pytest.raises(slotsim.SlotsimError, match="must be 1 or 0"):
        slotsim.check("refusal-leak", fault="none")


@pytest.mark.sglang
@pytest.mark.slow
def test_a_published_fault_passes_only_if_allowed_or_on_the_base(repo, run_pytest):
    witness = published_faults(Target(backend="sglang"))[0]
    repo.write("witness.toml", slotsim.dumps(witness.witness))
    flags = ("witness.toml", f"--slotsim-engine={witness.entry.releases[-1]}")
    red = run_pytest(*flags)
    assert red.returncode == 1 and f"This is the known fault {witness.name}" in red.stdout
    allowed = run_pytest(*flags, "--slotsim-allow-known")
    assert allowed.returncode == 0 and "passes only as known" in allowed.stdout
    inherited = run_pytest(*flags, f"--slotsim-base={witness.entry.releases[-2]}")
    assert inherited.returncode == 0 and "passes only as inherited" in inherited.stdout

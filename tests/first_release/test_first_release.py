"""What was written against the first release works unchanged.

The tests in `stored/` are such programs, and pytest runs them as they are.
"""

import json
from pathlib import Path

import pytest
from first_release import surface
from msgspec.structs import replace
from sglang_backend.planted import NEWEST

import slotsim
from slotsim.sim.dispatch import run_on

STORED = Path(__file__).parent / "stored"
FIRST = json.loads((STORED / "surface.json").read_text())


def test_every_flag_is_still_there():
    now = surface.flags()
    lost = {name: set(flags) - set(now[name]) for name, flags in FIRST["flags"].items()}
    assert not any(lost.values()), lost


@pytest.mark.parametrize("name", FIRST["signatures"])
def test_a_function_takes_what_it_took_and_needs_no_more(name):
    before, now = FIRST["signatures"][name], surface.signatures()[name]
    assert [each for each in now if each in before] == before
    added = [each for each in now if each not in before]
    assert all(kind == "KEYWORD_ONLY" and not is_needed for _, kind, is_needed in added)


@pytest.mark.slow
@pytest.mark.parametrize("name", FIRST["json"])
def test_a_command_keeps_its_exit_code_and_json_keys(name):
    before, now = FIRST["json"][name], surface.json_keys(surface.COMMANDS[name])
    assert (now["exit"], set(before["keys"]) - set(now["keys"])) == (before["exit"], set())


@pytest.mark.parametrize("name", FIRST["specimens"])
def test_a_specimen_gives_the_same_finding(name):
    assert surface.finding_of(name) == FIRST["specimens"][name]


@pytest.mark.sglang
@pytest.mark.slow
@pytest.mark.parametrize("path", FIRST["faults"])
def test_a_listed_fault_gives_the_same_finding(path):
    """`slotsim.run` would also look for suspects, which takes many runs."""
    case = slotsim.load(surface.ROOT / path)
    result = run_on(replace(NEWEST, engine=case.replay.engine), case)
    assert surface.first_finding(result) == FIRST["faults"][path]


@pytest.mark.sglang
def test_a_forks_plugin_declares_its_holder(cli):
    fork = STORED / "slotsim_fork.py"
    run = ("run", "donate-and-free", "--engine", "1.0.1", "--plugin", f"{fork}:keep_back")
    run += ("--set", "max_mamba_cache_size=24")
    assert cli(*run, "--json").json["findings"][0]["kind"] == "leak"
    assert cli(*run, "--plugin", f"{fork}:register").returncode == 0

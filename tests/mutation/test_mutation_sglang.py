"""SGLang's real fix for lazy-donation-starved, in the release that has it."""

from pathlib import Path

import pytest
from mutation import real_fix

from slotsim.scenarios.reader import SPECIMENS

pytestmark = pytest.mark.sglang

WEAK_TESTS = f"""
import slotsim
from {real_fix.MODULE} import MambaComponent
from unittest.mock import Mock

def test_with_slots_to_spare():
    slotsim.check("lazy-donation-starved", settings={{"max_mamba_cache_size": 16}})

def test_directly():
    component = Mock()
    component.cache.req_to_token_pool.mamba_allocator.alloc.side_effect = [None, 7]
    assert MambaComponent._alloc_mamba_slot(component) == 7
"""


@pytest.fixture
def mutate(cli, tmp_path):
    def run(*arguments):
        (tmp_path / "fix.diff").write_text(real_fix.diff())
        done = cli("mutate", "--engine=0.5.23", "--hunt=0", "--json", *arguments)
        return done, {each["number"]: each for each in done.json["mutants"]}

    return run


@pytest.mark.slow
def test_the_real_fix_goes_through(mutate):
    done, mutants = mutate("lazy-donation-starved", "--diff=fix.diff", "--workers=2")
    assert (done.json["control"], done.json["reverted"]) == ("pass", "fail")
    (release,) = (each for each in mutants.values() if each["operator"] == "drop-unlock")
    for by in (release["by"], done.json["reverted_by"]):
        assert (by[0]["kind"], by[0]["finding"]["station"]) == ("crash", "donate")
        assert "Can not alloc mamba cache" in by[0]["message"]
    # One scenario cannot try every guard, nor the donation with int8 checkpoints.
    assert {each["outcome"] for each in mutants.values()} == {"killed", "survived", "not-reached"}
    assert done.returncode == 1


@pytest.mark.slow
def test_pytest_runs_the_mutant_by_import_by_check_and_from_a_file(mutate, tmp_path):
    (tmp_path / "test_weak.py").write_text(WEAK_TESTS)
    Path(tmp_path, "starved.toml").write_text(
        (SPECIMENS / "lazy-donation-starved.toml").read_text()
    )
    target = f"--target={real_fix.MODULE}:MambaComponent._alloc_mamba_slot"
    done, mutants = mutate(target, "--tests=test_weak.py starved.toml", "--shard=3/21")
    assert done.json["control"] == "pass"
    early, unlock = mutants.values()
    assert early["operator"] == "return-early"
    assert [each["kind"] for each in early["by"]] == ["crash", "failed", "crash"]
    assert unlock["operator"] == "drop-unlock"
    assert (
        unlock["reached_by"] == [each["test"] for each in unlock["by"]] == ["starved.toml::starved"]
    )

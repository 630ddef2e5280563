"""Whatever an experiment does to the engine, the verdict and the caller's process are unharmed."""

import sys
from pathlib import Path

import pytest

import slotsim
from slotsim.sim.blame import experiments
from slotsim.sim.blame.lines import Overrun

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "blocklet"
ONE_REQUEST = 'events = [{ do = "submit", id = "a", prompt = "7*40", generate = 2 }]'
GUARD = "        if self.references[block] == 0:\n            self.free.append(block)\n"


@pytest.fixture
def finding_with(tmp_path, monkeypatch):
    """The engine leaks, and runs the given statement only if an experiment forces its guard."""

    def run(statement):
        for file in EXAMPLE.rglob("*.py"):
            copy = tmp_path / str(file.relative_to(EXAMPLE)).replace("blocklet", "frail")
            copy.parent.mkdir(exist_ok=True)
            copy.write_text(file.read_text().replace("blocklet", "frail"))
        pool = tmp_path / "frail" / "pool.py"
        text = pool.read_text()
        assert GUARD in text
        wrong = f"{GUARD.replace('== 0', '< 0')}            {statement}\n"
        pool.write_text(f"{text.replace(GUARD, wrong)}\nimport os, time\nSEEN = []\n")
        monkeypatch.syspath_prepend(tmp_path)
        backend = f"{tmp_path}/frail_slotsim.py:Blocklet"
        (finding,) = slotsim.run(slotsim.loads(ONE_REQUEST), backend=backend).findings
        assert finding.kind == "leak"
        assert "release" in [each.function for each in finding.suspects]
        return finding

    yield run
    for name in [name for name in sys.modules if name.startswith("frail")]:
        del sys.modules[name]


def is_cured(finding):
    return any(each.why.startswith("the scenario passes") for each in finding.suspects)


def test_what_an_experiment_leaves_in_a_module_is_not_in_the_callers_process(finding_with):
    assert is_cured(finding_with("SEEN.append(block)"))
    assert sys.modules["frail.pool"].SEEN == []


def test_a_slow_step_is_no_hang(finding_with):
    assert is_cured(finding_with("SEEN or (SEEN.append(block), time.sleep(1))"))


def test_an_endless_loop_is_ended_by_a_count_and_not_by_the_clock(
    finding_with, monkeypatch, tmp_path
):
    def with_no_clock(work, _):
        try:
            return work()
        except Overrun:
            (tmp_path / "ended").touch()
            raise

    monkeypatch.setattr(experiments, "under_watch", with_no_clock)
    assert not is_cured(finding_with("while True: block += 0"))
    assert (tmp_path / "ended").exists()


def test_an_experiment_that_ends_its_process_costs_only_the_experiments(finding_with):
    assert not is_cured(finding_with("os._exit(0)"))


def test_an_experiment_that_blocks_is_given_up(finding_with, monkeypatch):
    monkeypatch.setenv("SLOTSIM_HANG_SECONDS", "1.5")
    assert not is_cured(finding_with("time.sleep(1000)"))

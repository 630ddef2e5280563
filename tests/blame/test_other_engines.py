"""Suspects on an engine outside slotsim, and on SGLang, from the same seams."""

import shutil
from pathlib import Path

import pytest
from blame.tuning_faults import suspects_with
from sglang_backend import planted

ROOT = Path(__file__).resolve().parents[2]
ONE_REQUEST = 'events = [{ do = "submit", id = "a", prompt = "7*40", generate = 2 }]'


def test_an_outside_engine_gets_suspects_and_its_source_stays_text(tmp_path, monkeypatch, cli):
    shutil.copytree(ROOT / "examples" / "blocklet", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "one.toml").write_text(ONE_REQUEST)
    pool, guard = tmp_path / "blocklet" / "pool.py", "-= 1\n        if self.references[block] == 0:"
    wrong = guard.replace("== 0:", "< 0:  # <script>[red]")
    pool.write_text(pool.read_text().replace(guard, wrong))
    flags = ("--backend", "blocklet_slotsim:Blocklet", "--html", "page.html")
    done = cli("run", "one.toml", *flags, "--json")
    first = done.json["findings"][0]["suspects"][0]
    assert first["site"].startswith("blocklet/pool.py:") and first["function"] == "release"
    assert first["why"] == "the scenario passes if `self.references[block] < 0` is taken as true"
    assert "&lt; 0:  # &lt;script&gt;[red]</mark>" in (tmp_path / "page.html").read_text()


@pytest.mark.slow
@pytest.mark.sglang
@pytest.mark.parametrize("name", ["leak-017e6a", "lock-09bd0f", "double-free-1f6843"])
def test_a_fault_planted_in_sglang_is_among_the_first_suspects(name):
    function, suspects = planted.in_worker(suspects_with, name)
    assert function in [each.function for each in suspects[:3]]


def test_a_campaign_does_not_resume_after_an_edit_beside_its_adapter(tmp_path, monkeypatch, cli):
    shutil.copytree(ROOT / "examples" / "blocklet", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    flags = ("--backend", "blocklet_slotsim:Blocklet", "--workers", 1, "--out", "night", "--json")
    assert [cli("fuzz", "--runs", 5, *flags).json["resumed_runs"] for _ in range(2)] == [0, 5]
    pool = tmp_path / "blocklet" / "pool.py"
    pool.write_text(pool.read_text().replace("self.free.append(block)", "pass"))
    assert cli("fuzz", "--runs", 5, *flags).json["verdict"] == "fail"

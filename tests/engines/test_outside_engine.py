"""The manual's example engine, installed as a package of its own, in every command."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from gate.checkouts import Checkout

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "blocklet"
POOL, SCHEDULER = "blocklet/pool.py", "blocklet/scheduler.py"
BACKEND = ("--backend", "blocklet")
STAYS_FREE = ("self.free.remove(block)", "pass")
"""A cached block is shared, and left on the free list."""
HIT = """events = [
  { do = "submit", id = "other", prompt = "9*5", generate = 2 },
  { do = "submit", id = "warm", prompt = "7*40", generate = 2 },
  { do = "finish", id = "warm" },
  { do = "submit", id = "hit", prompt = "7*40 8", generate = 3 },
]"""


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """A checkout, with the entry point that an editable install would write."""
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    groups = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]
    ((group, entries),) = groups.items()
    files = {
        "blocklet-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: blocklet\nVersion: 1.0\n",
        "blocklet-1.0.dist-info/entry_points.txt": f"[{group}]\nblocklet = {entries['blocklet']}\n",
        ".gitignore": "__pycache__\n.slotsim\n",
        "hit.toml": HIT,
    }
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return Checkout.of(tmp_path, files)


def test_it_runs_clean_and_a_search_reaches_all_that_it_can(repo, cli):
    assert cli("run", "hit.toml", *BACKEND).returncode == 0
    done = cli("fuzz", *BACKEND, "--runs", 200, "--json")
    assert (done.returncode, done.json["never_reached"]) == (0, [])


def test_a_block_that_is_free_while_a_request_uses_it_is_a_finding(repo, cli):
    repo.edit(STAYS_FREE, name=POOL)
    done = cli("run", "hit.toml", *BACKEND, "--json", "--html", "page.html")
    finding = done.json["findings"][0]
    assert (done.returncode, finding["kind"], finding["pool"]) == (1, "double-owner", "blocks")
    assert finding["site"] == repo.place_of("def admit", SCHEDULER)
    assert "on the free list while held by request hit" in (repo.path / "page.html").read_text()


def test_a_search_finds_it_and_the_saved_scenario_names_the_engine(repo, cli):
    repo.edit(STAYS_FREE, name=POOL)
    (finding,) = cli("fuzz", *BACKEND, "--runs", 100, "--json").json["findings"]
    assert finding["events"] <= 3 and cli("run", finding["scenario"]).returncode == 1
    repo.git("restore", POOL)
    assert cli("run", finding["scenario"]).returncode == 0


def test_shrink(repo, cli):
    repo.edit(STAYS_FREE, name=POOL)
    (finding,) = cli("shrink", "hit.toml", *BACKEND, "--json").json["findings"]
    assert len(tomllib.loads((repo.path / finding["scenario"]).read_text())["events"]) == 3


def test_the_gate(repo, cli):
    gate = ("fuzz", *BACKEND, "--base", "main", "--runs", 100, "--json")
    repo.edit(("reversed(request.blocks)", "request.blocks"), name=SCHEDULER)
    done = cli(*gate)
    changed = repo.place_of("for block in request.blocks:", SCHEDULER)
    assert (done.returncode, done.json["changed_lines"]["reached"]) == (0, [changed])
    repo.edit(STAYS_FREE, name=POOL)
    assert cli(*gate).returncode == 1


def test_mutate_proves_the_fix(repo, cli):
    repo.edit(STAYS_FREE, name=POOL)
    repo.git("branch", "--force", "main", repo.commit())
    repo.git("checkout", "HEAD~", "--", POOL)
    done = cli("mutate", "hit.toml", *BACKEND, "--base", "main", "--json")
    assert done.returncode == 0, done.stdout
    assert {mutant["outcome"] for mutant in done.json["mutants"]} == {"killed"}


def test_the_engines_error_is_a_crash_and_the_adapters_is_not(repo, cli):
    repo.edit(("self.free.pop(0)", "self.free.pop(99)"), name=POOL)
    finding = cli("run", "hit.toml", *BACKEND, "--json").json["findings"][0]
    assert (finding["kind"], finding["function"]) == ("crash", "take")
    repo.git("restore", POOL)
    repo.edit(("self.stops[name]", "self.stops[0]"), name="blocklet_slotsim.py")
    assert cli("run", "hit.toml", *BACKEND).returncode == 2


@pytest.mark.parametrize("setting", ["block_count=0", "block_cuont=8", "page_size=16"])
def test_its_record_says_which_settings_it_has(repo, cli, setting):
    done = cli("run", "hit.toml", *BACKEND, "--set", setting)
    assert done.returncode == 2 and setting.partition("=")[0] in done.stderr


@pytest.mark.slow
def test_pip_installs_it(tmp_path, cli, monkeypatch):
    shutil.copytree(EXAMPLE, tmp_path / "source")
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-build-isolation", "--no-index"]
    subprocess.run([*pip, "--target", tmp_path / "site", tmp_path / "source"], check=True)
    assert cli("fuzz", *BACKEND, "--runs", 20).returncode == 2
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    assert cli("fuzz", *BACKEND, "--runs", 20).returncode == 0

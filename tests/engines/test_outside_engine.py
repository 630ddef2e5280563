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


@pytest.mark.parametrize("setting", ["model=swa", "tree_core=rust", "max_uncached_tokens=4"])
def test_a_setting_of_slotsims_that_it_would_ignore_is_refused(repo, cli, setting):
    done = cli("run", "hit.toml", *BACKEND, "--set", setting)
    assert done.returncode == 2 and "blocklet has no setting" in done.stderr


def test_an_error_in_another_file_of_the_adapter_is_no_crash(repo, cli):
    repo.write("helper.py", "def model(tokens):\n    return {}[0]\n")
    stand_in = "lambda tokens: engines.continuation(tokens, 1)[0]"
    repo.edit((stand_in, "__import__('helper').model"), name="blocklet_slotsim.py")
    assert cli("run", "hit.toml", *BACKEND).returncode == 2


def test_its_crash_is_a_finding_for_a_bare_factory_too(repo, cli):
    shutil.rmtree(repo.path / "blocklet-1.0.dist-info")
    repo.edit(("self.free.pop(0)", "self.free.pop(99)"), name=POOL)
    done = cli("run", "hit.toml", "--backend", "blocklet_slotsim:Blocklet", "--json")
    assert done.json["findings"][0]["site"] == repo.place_of("pop(99)", POOL)


def test_an_engine_that_ends_its_process_does_not_end_the_command(repo, cli):
    repo.edit(("block = self.free.pop(0)", "__import__('os')._exit(0)"), name=POOL)
    done = cli("run", "hit.toml", *BACKEND, "--json")
    assert (done.returncode, done.json["findings"][0]["kind"]) == (1, "crash")


def test_where_it_is_not_installed_its_scenario_costs_no_other_result(tmp_path, cli):
    (tmp_path / "hit.toml").write_text(
        f'{HIT}\n[replay]\nbackend = "blocklet"\n[expect]\nkind = "leak"'
    )
    (tmp_path / "empty").mkdir()
    batch = ("run", "refusal-leak", "hit.toml", "--json")
    assert len(cli(*batch, "--backend", "reference").json["scenarios"]) == 2
    done = cli(*batch, "empty")
    assert (done.returncode, done.json["findings"][0]["kind"]) == (2, "leak")


def test_mutate_leaves_an_environment_in_the_checkout_alone(repo, cli, monkeypatch):
    repo.edit(STAYS_FREE, name=POOL)
    repo.git("branch", "--force", "main", repo.commit())
    repo.git("checkout", "HEAD~", "--", POOL)
    repo.write("venv/pyvenv.cfg", "")
    repo.write("venv/site/dependency/__init__.py", "def unreached(x):\n    return x.free(1)\n")
    monkeypatch.setenv("PYTHONPATH", str(repo.path / "venv" / "site"), prepend=os.pathsep)
    assert cli("mutate", "hit.toml", *BACKEND, "--base", "main").returncode == 0


def test_a_patch_may_also_touch_a_file_in_another_encoding(repo, cli):
    (repo.path / "notes.txt").write_bytes(b"caf\xe9\n")
    repo.edit(STAYS_FREE, name=POOL)
    repo.commit()
    repo.git("diff", "--output=fix.diff", "HEAD", "HEAD~")
    assert cli("mutate", "hit.toml", *BACKEND, "--diff", "fix.diff").returncode == 0

"""The gate on a git checkout of SGLang 1.0.1, with the changes that the first release misjudged."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.sglang, pytest.mark.slow]

ROOT = Path(__file__).resolve().parents[2]
CHECKOUT = ROOT / "benchmarks" / "gate" / "checkout.py"
OLD_STALL = ROOT / "docs" / "sglang-findings" / "prompt-in-last-page.toml"
FOUR_KEYS = '[tool.slotsim]\nknown = [{ kind = "stall" }, { kind = "content" }, { kind = "crash" }]'
OVERSHOOT = """events = [{ do = "submit", id = "a", prompt = "41*60", generate = 3 }]
[config]
mamba_track_interval = 64
speculative_num_draft_tokens = 4
"""


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate") / "sglang"

    def with_change(name):
        subprocess.run([sys.executable, CHECKOUT, folder, name], check=True, capture_output=True)
        return folder

    return with_change


@pytest.fixture
def saved_stall(tmp_path):
    """A search replays the saved findings first, so even a short one meets an old fault."""
    (tmp_path / ".slotsim" / "findings").mkdir(parents=True)
    shutil.copy(OLD_STALL, tmp_path / ".slotsim" / "findings")


def fuzz(cli, engine, *flags, runs):
    return cli("fuzz", "--engine", engine, "--runs", runs, "--json", *flags)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("overshot-state-keyed-short", "content"),
        ("nothing-is-admitted", "stall"),
    ],
)
def test_a_bad_change_is_red(cli, changed, name, kind):
    done = fuzz(cli, changed(name), "--base", "main", runs=1000)
    assert done.returncode == 1
    assert [(each["kind"], each["name"]) for each in done.json["findings"]][:1] == [(kind, None)]
    assert done.json["changed_lines"]["reached"]


def test_a_rename_is_green_though_old_stalls_show_under_the_new_name(cli, changed, saved_stall):
    renamed = changed("rename-drop-unadmitted-match")
    done = fuzz(cli, renamed, "--base", "main", "--no-corpus", runs=12)
    assert (done.returncode, done.json["findings"]) == (0, []) and done.json["inherited"]
    (before,) = cli("run", OLD_STALL, "--engine", "1.0.1", "--json").json["findings"]
    done = cli("run", OLD_STALL, "--engine", renamed, "--base", "main", "--json")
    assert done.returncode == 0 and done.json["inherited"][0]["function"] != before["function"]


def test_the_release_passes_with_its_listed_faults_allowed_and_names_them(cli, saved_stall):
    done = fuzz(cli, "1.0.1", "--allow-known", "--no-corpus", runs=12)
    assert done.returncode == 0
    assert done.json["known"] and all(each["name"] for each in done.json["known"])


def test_the_list_does_not_excuse_a_look_alike(cli, changed, tmp_path):
    (tmp_path / "overshoot.toml").write_text(OVERSHOOT)
    engine = changed("overshot-state-keyed-short")
    done = cli("run", "overshoot.toml", "--engine", engine, "--allow-known", "--json")
    assert (done.returncode, done.json["findings"][0]["name"]) == (1, None)


def test_an_engine_that_serves_nothing_passes_under_no_list(cli, changed, tmp_path):
    engine = changed("nothing-is-admitted")
    assert fuzz(cli, engine, "--allow-known", runs=8).returncode == 1
    (tmp_path / "pyproject.toml").write_text(FOUR_KEYS)
    done = fuzz(cli, engine, runs=24)
    assert done.returncode == 2
    assert "an empty pass is no pass" in done.json["errors"][0]["message"]

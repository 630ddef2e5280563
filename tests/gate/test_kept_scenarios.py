"""The scenarios that nightly campaigns keep, across engines, seeds and releases of slotsim.

`FIRST_NIGHT` is what the first release wrote, with only five of its kept scenarios left.
"""

import json
import shutil
import threading
from pathlib import Path

import pytest
from gate.checkouts import BACKEND, CURE, GATE, LEAKS_AT_FIVE, SLOWER

import slotsim
from slotsim.sim.search import kept
from slotsim.sim.search.kept import read_kept, write_kept

FIRST_NIGHT = Path(__file__).parents[1] / "first_release" / "stored" / "night"
NIGHT = ("fuzz", "--out", "night", "--json")


def test_kept_scenarios_outlive_a_new_seed_and_an_edit_of_the_engine(repo, cli):
    repo.edit(CURE)
    assert cli(*NIGHT, *BACKEND, "--runs", 60).json["replayed_runs"] == 0
    first = read_kept(repo.path / "night")
    reseeded = cli(*NIGHT, *BACKEND, "--runs", 60, "--seed", 1).json
    assert (reseeded["resumed_runs"], reseeded["replayed_runs"]) == (0, len(first)) != (0, 0)
    second = read_kept(repo.path / "night")
    repo.edit(SLOWER)
    edited = cli(*NIGHT, *BACKEND, "--runs", 60).json
    assert (edited["resumed_runs"], edited["replayed_runs"]) == (0, len(second))
    assert all(each in read_kept(repo.path / "night") for each in (*first, *second))


def test_the_scenario_of_last_nights_finding_runs_first(repo, cli):
    repo.edit_base(CURE)
    repo.edit(LEAKS_AT_FIVE)
    (found,) = cli(*NIGHT, *BACKEND, "--runs", 100).json["findings"]
    (again,) = cli(*NIGHT, *GATE, "--runs", 100, "--seed", 7).json["findings"]
    assert found["run"] > 0 and again["run"] == 0
    repo.git("restore", "engine.py")
    assert cli(*NIGHT, *BACKEND, "--runs", 10).returncode == 0


def test_a_gated_campaign_resumes_as_if_it_had_never_stopped(repo, cli):
    repo.edit(("drop_running", "cancel"))
    cli(*NIGHT, *GATE, "--runs", 70)
    resumed = cli(*NIGHT, *GATE, "--runs", 160).json
    whole = cli("fuzz", *GATE, "--runs", 160, "--json").json
    assert resumed["resumed_runs"] == 70
    for key in ("digest", "changed_lines", "verdict"):
        assert resumed[key] == whole[key]


def test_the_first_releases_folder_opens_whole(tmp_path, cli):
    night = shutil.copytree(FIRST_NIGHT, tmp_path / "night")
    old = {path: path.read_bytes() for path in night.rglob("*.*")}
    (state,) = (json.loads(data) for path, data in old.items() if path.suffix == ".json")
    flags = ("--runs", 8, "--seed", 3, "--fault", "flush-keeps-group", "--keep-going")
    report = cli(*NIGHT, *flags).json
    assert report["replayed_runs"] == len(state["corpus"]["scenarios"]) + 1 == 6
    assert [(each["kind"], each["run"]) for each in report["findings"]] == [("double-owner", 0)]
    assert all(path.read_bytes() == data for path, data in old.items())
    replay = cli("run", "night/findings", "--json")
    assert not any(each["differs_from_expect"] for each in replay.json["scenarios"])
    assert replay.returncode == 1


@pytest.mark.parametrize(
    ("line", "words"),
    [('{"events": [', "line 2: broken JSON"), ('{"events": [{"do": "fly"}]}', "line 2, event 1")],
)
def test_a_damaged_line_is_an_error_with_its_place(tmp_path, line, words):
    write_kept(tmp_path, [slotsim.load("refusal-leak")])
    assert read_kept(tmp_path) == [slotsim.load("refusal-leak")]
    with (tmp_path / "kept.jsonl").open("a") as file:
        file.write(line)
    with pytest.raises(slotsim.SlotsimError, match=f"kept.jsonl, {words}"):
        read_kept(tmp_path)


def test_two_campaigns_in_one_folder_keep_each_other_s_scenarios(tmp_path, monkeypatch):
    ours, theirs = (
        slotsim.loads(f'events = [{{ do = "submit", id = "{name}", prompt = "7", generate = 1 }}]')
        for name in "ab"
    )
    other = threading.Thread(target=write_kept, args=(tmp_path, [theirs]))
    write_text = kept.write_text

    def write_late(path, text):
        if threading.current_thread() is not other:
            other.start()
            other.join(0.3)  # With no lock it ends at once, and this write would undo its own.
        write_text(path, text)

    monkeypatch.setattr(kept, "write_text", write_late)
    write_kept(tmp_path, [ours])
    other.join()
    assert read_kept(tmp_path) == [theirs, ours]

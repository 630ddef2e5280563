"""The commands as a user types them."""

import ast
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from documented import assert_documented

import slotsim
from slotsim.backend import targets
from slotsim.backend.protocol import Target
from slotsim.backend.targets import as_test
from slotsim.reports.findings import replay_command
from slotsim.scenarios.reader import parse, planted_specimen_names, read_specimen, specimen_names
from slotsim.scenarios.scenario import Replay
from slotsim.sim.specimens import try_specimen

NASTY = "[bold]<b>&\"\"\"'''\\n\x1b[31m\n:smile:"


def hide(tmp_path, module):
    """An environment in which the module is not installed."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(
        f"import sys; sys.modules['{module}'] = None"
    )
    return {"PYTHONPATH": str(tmp_path / "site")}


def test_specimens_are_red_and_green_on_both_pools_with_equal_digests(cli):
    done = cli("specimens", "--json")
    assert done.returncode == 0
    assert_documented("specimens", done.json)
    assert [each["name"] for each in done.json["specimens"]] == specimen_names()
    tried = [each for each in done.json["specimens"] if not each["skipped"]]
    assert [each["name"] for each in tried] == planted_specimen_names()
    for specimen in tried:
        runs = specimen["runs"]
        assert specimen["ok"] and specimen["findings"]
        assert [run["verdict"] for run in runs[-2:]] == ["fail", "pass"]
        assert runs[-1]["backend"] == "torch"
        assert len({run["digest"] for run in runs if run["fault"]}) == 1


def test_a_specimen_that_stays_green_is_unexpected():
    text = read_specimen("refusal-leak").text.replace('"refusal-leak"', '"blind-reclaim"')
    problems = try_specimen(parse(text, "changed"), Target(), alone=True).problems
    assert problems == ("green on reference, where it should be red",)


def test_a_release_that_is_red_for_another_reason_is_unexpected(monkeypatch):
    def problems(shown):
        result = slotsim.run(shown)
        monkeypatch.setattr("slotsim.sim.specimens.run_on", lambda *_: result)
        release = Target(backend="sglang", engine="0.5.22")
        return try_specimen(read_specimen("lazy-donation-starved"), release, alone=True).problems

    assert problems("lazy-donation-starved") == ()
    assert problems("refusal-leak") == ("red on sglang, but not as [expect] says",)


def test_without_torch_its_specimen_is_skipped_and_its_backend_has_a_remedy(cli, tmp_path):
    env = hide(tmp_path, "torch")
    done = cli("specimens", "--json", env=env)
    assert done.returncode == 0
    skipped = {each["name"] for each in done.json["specimens"] if each["skipped"]}
    assert skipped.intersection(planted_specimen_names()) == {"host-sync"}
    for arguments in (("specimens", "host-sync"), ("run", "refusal-leak", "--backend", "torch")):
        done = cli(*arguments, env=env)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        assert "pip install '.[torch]'" in done.stderr


def test_run_gives_the_contracts_keys_and_exit_codes(cli):
    red, green = cli("run", "refusal-leak", "--json"), cli("run", "refusal-leak", "--fault", "none")
    assert (red.returncode, green.returncode) == (1, 0)
    assert {"format", "verdict", "steps", "seconds", "digest", "backend", "device"} <= set(red.json)
    keys = {"kind", "pool", "ids", "step", "station", "requests", "site", "message", "injected"}
    assert keys <= set(red.json["findings"][0])
    assert_documented("run", red.json)
    assert_documented("A finding", red.json["findings"][0])


def test_the_report_reads_like_a_sanitizers(cli):
    report = cli("run", "refusal-leak", "--trace").stdout
    for words in ("has no owner after step", "1 lost", "-> nobody", "noticed in", "exit=gate"):
        assert words in report
    assert "free/tree/live" in report
    assert report.endswith("replay: slotsim run refusal-leak\n")


def test_the_digest_is_the_same_under_any_hash_seed(cli):
    runs = [cli("fuzz", "--runs", 40, "--json", env={"PYTHONHASHSEED": seed}) for seed in "12"]
    assert runs[0].json["digest"] == runs[1].json["digest"]
    assert_documented("fuzz", runs[0].json)


def test_run_says_when_a_result_differs_from_expect(cli, tmp_path):
    text = slotsim.dumps(slotsim.load("refusal-leak"))
    (tmp_path / "same.toml").write_text(text)
    (tmp_path / "other.toml").write_text(text.replace('kind = "leak"', 'kind = "stall"'))
    results = cli("run", tmp_path, "--json").json["scenarios"]
    assert [each["differs_from_expect"] for each in results] == [True, False]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run refusal-lead", "Did you mean 'refusal-leak'"),
        ("run refusal-leak --backend troch", "Did you mean 'torch'"),
        ("run refusal-leak --fault refusal", "Did you mean 'refusal-leak'"),
        ("run refusal-leak --backend torch --engine 1.0.1", "cannot go with"),
        ("run refusal-leak --engine 1.0.1 --fault refusal-leak", "for the built-in engine"),
        ("run refusal-leak --device cuda", "add --backend torch"),
        ("run refusal-leak --check sync", "add --backend torch"),
        ("run refusal-leak --engine nowhere", "neither a release nor a folder"),
        ("run refusal-leak --engine .", "holds no sglang package"),
        ("run refusal-leak --engine 0.4.0", "too old"),
        ("run refusal-leak --set page_size", "KEY=VALUE"),
        ("run refusal-leak --set page_size=-1", "whole number"),
        ("run refusal-leak --junit .", "is a folder"),
        pytest.param(f"run refusal-leak --junit {'a' * 300}", "cannot write", id="long name"),
        ("run refusal-leak --backend nomodule:x", "cannot load"),
        ("fuzz --set page_sise=4", "Did you mean 'page_size'"),
        ("fuzz --set max_mamba_cache_size=1", "no scenario could run"),
        ("fuzz --shard 3/2", "I/N"),
        ("bisect refusal-leak --backend torch", "cannot apply"),
    ],
)
def test_a_wrong_flag_is_one_line_and_exit_2(cli, arguments, words):
    done = cli(*arguments.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr


@pytest.mark.parametrize(("key", "value"), [("check", "sync"), ("device", "cuda")])
def test_a_replay_key_that_needs_tensors_is_not_dropped_for_want_of_a_backend(key, value):
    replay = slotsim.loads(f'events = []\n[replay]\n{key} = "{value}"').replay
    for table in (replay, as_test(replay)):
        assert targets.choose(table) == Target(backend="torch", **{key: value})
    assert targets.choose(replay, backend="reference") == Target()


def test_cuda_without_a_gpu_has_a_remedy(cli):
    arguments = ("run", "refusal-leak", "--backend", "torch", "--device", "cuda")
    done = cli(*arguments, env={"CUDA_VISIBLE_DEVICES": ""})
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "--device cpu" in done.stderr


def test_a_request_id_stays_text_everywhere(cli, tmp_path):
    event = {"do": "submit", "id": NASTY, "prompt": "7*9", "generate": 1}
    scenario = slotsim.api.scenario_from(
        {"title": NASTY, "events": [event], "config": {"mamba_radix_cache_strategy": "no_buffer"}}
    )
    (tmp_path / "a.toml").write_text(slotsim.dumps(scenario))
    outputs = ("--junit", "a.xml", "--pytest", "test_a.py")
    done = cli("run", "a.toml", "--fault", "donate-and-free", "--trace", *outputs)
    assert "[bold]<b>&" in done.stdout and ":smile:" in done.stdout and "\x1b" not in done.stdout
    assert "[bold]<b>&" in ElementTree.parse(tmp_path / "a.xml").find(".//failure").text
    test = ast.parse((tmp_path / "test_a.py").read_text()).body[-1]
    assert slotsim.loads(test.body[0].value.value).events == scenario.events


def test_no_output_replaces_a_users_file(cli, tmp_path):
    (tmp_path / "a.toml").write_text("events = []")
    (tmp_path / "test_mine.py").write_text("def test_mine(): ...")
    assert cli("run", "a.toml", "--junit", "a.toml").returncode == 2
    assert cli("run", "--html", "a.toml", "refusal-leak").returncode == 2
    assert cli("run", "a.toml", "--pytest", "test_mine.py").returncode == 2
    assert (tmp_path / "a.toml").read_text() == "events = []"
    assert (tmp_path / "test_mine.py").read_text() == "def test_mine(): ..."


def test_the_reference_backend_imports_no_torch():
    code = "import sys, slotsim.cli; slotsim.run('refusal-leak'); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_replay_command_overrides_the_release_that_the_file_names():
    replay = Replay(engine="0.5.22")
    installed = targets.choose(replay, engine="installed")
    assert installed == targets.choose(backend="sglang")
    assert replay_command("a.toml", installed, replay) == "slotsim run a.toml --engine installed"

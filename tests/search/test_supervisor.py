"""What counts as a hang or a death, in a worker and in the caller's own process."""

import json
import operator
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import toy_backend

import slotsim
from slotsim.backend.protocol import Skipped, Target
from slotsim.invariants.step import Step
from slotsim.scenarios.reader import planted_specimen_names
from slotsim.sim import limits
from slotsim.sim.workers.local import LocalWorkers
from slotsim.sim.workers.protocol import Job, Lost, call, confirmed

TOYS = toy_backend.__file__
SCENARIO = 'events = [{ do = "submit", id = "a", prompt = "7*5", generate = 4 }]'
BRIEF = {"SLOTSIM_HANG_SECONDS": "0.3"}


@pytest.fixture(autouse=True)
def scenario_file(tmp_path):
    (tmp_path / "a.toml").write_text(SCENARIO)


@pytest.fixture
def run_here(monkeypatch):
    """Run on a toy with these methods, which no other process could import."""

    def run(**methods):
        monkeypatch.setenv("SLOTSIM_HANG_SECONDS", BRIEF["SLOTSIM_HANG_SECONDS"])
        local = type("Local", (toy_backend.Toy,), methods)
        monkeypatch.setattr(toy_backend, "Local", local, raising=False)
        return slotsim.run(slotsim.loads(SCENARIO), backend="toy_backend:Local")

    return run


def spin(*_):
    while True:
        pass


def skip_for_ever(_, submit):
    while True:
        yield Skipped(submit, "not now")


def kinds(result):
    return [finding.kind for finding in result.findings]


@pytest.mark.parametrize(
    "methods",
    [{"release": spin}, {"release": lambda *_: time.sleep(3600)}, {"serve": skip_for_ever}],
    ids=["spins", "blocks", "signals"],
)
def test_a_backend_that_hangs_in_this_process_is_a_stall(run_here, methods):
    handler = signal.getsignal(signal.SIGURG)
    assert kinds(run_here(**methods)) == ["stall"]
    assert kinds(run_here()) == []
    assert signal.getsignal(signal.SIGURG) == handler


def test_a_backend_that_spins_in_another_thread_is_a_stall(run_here):
    with ThreadPoolExecutor(1) as threads:
        assert kinds(threads.submit(run_here, release=spin).result(60)) == ["stall"]


def test_a_hang_that_does_not_repeat_is_no_finding(run_here):
    calls = []

    def release(self, submit):
        calls.append(submit)
        if len(calls) == 1:
            spin()
        toy_backend.Toy.release(self, submit)

    assert (kinds(run_here(release=release)), len(calls)) == ([], 2)


def test_steps_without_end_are_no_progress(run_here, monkeypatch):
    def serve(_, submit):
        for _ in range(10**6):
            time.sleep(0.01)
            yield Step("admit", (submit.id,))

    monkeypatch.setattr("slotsim.sim.runner.most_steps", lambda _: 5)
    (finding,) = run_here(serve=serve).findings
    assert finding.message == "the engine's process hung"


@pytest.mark.parametrize("name", planted_specimen_names())
def test_no_specimen_comes_near_the_bound_on_steps(name):
    scenario = slotsim.load(name)
    steps = slotsim.run(scenario, backend="reference", fault="none").steps
    assert steps < limits.most_steps(scenario) / 10


@pytest.mark.parametrize("command", ["run", "shrink"])
@pytest.mark.slow
def test_a_slow_run_passes_where_a_stuck_one_is_a_stall(cli, command):
    slow, stuck = (
        cli(command, "a.toml", "--backend", f"{TOYS}:{name}", "--json", env=BRIEF)
        for name in ("Dawdles", "Hangs")
    )
    assert (slow.returncode, stuck.returncode) == (0, 1)
    assert stuck.json["findings"][0]["kind"] == "stall"


@pytest.mark.parametrize("command", ["run", "shrink"])
def test_a_command_that_is_suspended_for_longer_than_the_limit_is_not_even_run_again(
    command, tmp_path
):
    arguments = [command, "a.toml", "--backend", f"{TOYS}:Dawdles", "--json"]
    options = {"cwd": tmp_path, "env": os.environ | {"SLOTSIM_HANG_SECONDS": "1"}, "text": True}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "slotsim", *arguments], **options, **pipes) as run:
        assert run.stderr.readline() == "dawdling\n"
        family = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
        for process in family:
            process.suspend()
        time.sleep(2)
        for process in family:
            process.resume()
        output, errors = run.communicate(timeout=60)
    assert (json.loads(output)["verdict"], errors) == ("pass", "")


@pytest.mark.parametrize(
    ("outcomes", "reason"),
    [("died ok", None), ("hung died ok", None), ("died hung hung", "hung"), ("died died", "died")],
)
def test_a_loss_counts_when_the_same_one_has_happened_twice(outcomes, reason):
    values = iter([None if each == "ok" else Lost(each) for each in outcomes.split()])
    assert confirmed(next(values), values.__next__) == (reason and Lost(reason))
    assert list(values) == []


def test_a_value_that_does_not_pickle_is_an_error_and_no_death():
    with LocalWorkers(Target()) as workers, pytest.raises(slotsim.SlotsimError, match="pickle"):
        call(workers, Job(operator.attrgetter("build"), 60))


def test_a_host_that_dies_once_as_it_imports_is_started_again(tmp_path):
    engine = tmp_path / "engine.py"
    engine.write_text(
        "import os, pathlib\nbuild = print\nmark = pathlib.Path(__file__).with_name('died')\n"
        "if not mark.exists():\n    mark.touch()\n    os._exit(1)\n"
    )
    with LocalWorkers(Target(backend=f"{engine}:build")) as workers:
        assert "submit" in workers.features.events
    engine.write_text("import os\nos._exit(1)\n")
    with pytest.raises(slotsim.SlotsimError, match="engine died"):
        LocalWorkers(Target(backend=f"{engine}:build"))


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("def build(scenario, record):\n    raise SystemExit(0)", "build called sys.exit(0)"),
        ("def build(scenario, record):\n    pass", "build returned None"),
        ("raise SystemExit(0)", "cannot load engine.py:build: SystemExit: 0"),
    ],
)
@pytest.mark.slow
def test_a_factory_that_gives_no_backend_is_one_error_everywhere(cli, tmp_path, text, error):
    (tmp_path / "engine.py").write_text(text)
    for command in (["run", "a.toml"], ["fuzz", "--runs", 5]):
        done = cli(*command, "--backend", "engine.py:build")
        assert (done.returncode, error in done.stderr) == (2, True), done.stderr


@pytest.mark.sglang
@pytest.mark.slow
def test_a_plugin_that_exits_is_one_error_everywhere(cli, tmp_path):
    (tmp_path / "plugin.py").write_text("def install():\n    raise SystemExit(0)")
    for command in (["run", "a.toml"], ["fuzz", "--runs", 5]):
        done = cli(*command, "--engine", "1.0.1", "--plugin", "plugin.py:install")
        assert done.returncode == 2
        assert "the plugin plugin.py:install raised SystemExit: 0" in done.stderr


@pytest.mark.sglang
def test_threads_that_share_an_engine_each_get_their_own_result():
    def outputs(count):
        events = [{"do": "submit", "id": f"r{count}", "prompt": "7*5", "generate": count}]
        result = slotsim.run({"events": events}, engine="1.0.1")
        return {request: len(tokens) for request, tokens in result.outputs.items()}

    with ThreadPoolExecutor(16) as threads:
        results = list(threads.map(outputs, range(1, 17), timeout=300))
    assert results == [{f"r{count}": count} for count in range(1, 17)]

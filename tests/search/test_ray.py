"""`--ray` on a real cluster on loopback."""

import contextlib
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from gate.checkouts import ENGINE, LEAKS_AT_FIVE, Checkout

pytest.importorskip("ray")
pytestmark = pytest.mark.slow

ON_LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),  # Or Ray would write one into the home folder.
}


@pytest.fixture(scope="module")
def cluster():
    # Ray's socket paths must be short, and pytest's folders are not.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        command = [sys.executable, Path(__file__).with_name("ray_head.py"), folder]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=os.environ | ON_LOOPBACK, **pipes) as head:
            address = head.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield address, head


def test_a_campaign_survives_a_killed_worker_with_the_findings_of_a_local_run(
    cluster, cli, tmp_path
):
    address, head = cluster
    arguments = ["fuzz", "--fault", "donate-and-free", "--keep-going", "--runs", "300", "--json"]
    command = [sys.executable, "-m", "slotsim", *arguments, "--ray", address]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | ON_LOOPBACK, **pipes) as process:
        next(line for line in process.stderr if line.startswith("found"))
        workers = [
            each
            for each in psutil.Process(head.pid).children(recursive=True)
            if each.name().startswith("ray::")
        ]
        next(worker for worker in workers if worker.children()).kill()
        spread = json.loads(process.communicate(timeout=300)[0])
    local = cli(*arguments).json
    for report in (spread, local):
        del report["seconds"], report["findings"][0]["found_after"]
    assert spread == local


def test_mutants_fare_as_they_do_locally(cluster, cli):
    target = "slotsim.backend.builtin.admission:Admission.give_back"
    arguments = ("mutate", "refusal-leak", "--target", target, "--json")
    spread, local = cli(*arguments, "--ray", cluster[0], env=ON_LOOPBACK), cli(*arguments)
    outcomes = [[each["outcome"] for each in done.json["mutants"]] for done in (spread, local)]
    assert outcomes[0] == outcomes[1] and "killed" in outcomes[0]


def test_a_base_is_compared_on_the_cluster_as_it_is_locally(cluster, cli, tmp_path):
    Checkout.of(tmp_path, {"engine.py": ENGINE}).edit(LEAKS_AT_FIVE)
    backend = ("--backend", f"{tmp_path / 'engine.py'}:Engine")
    arguments = ("fuzz", *backend, "--base", "main", "--runs", 60, "--keep-going", "--json")
    spread, local = cli(*arguments, "--ray", cluster[0], env=ON_LOOPBACK).json, cli(*arguments).json
    for report in (spread, local):
        del report["seconds"], report["findings"][0]["found_after"]
        del report["inherited"][0]["found_after"]
    assert spread == local


NOTES_ITS_LOAD = """\
import os, toy_backend
print(os.environ.get("SLOTSIM_MARK"), os.environ.get("OTHER_MARK"), file=open("loads", "a"))
build = toy_backend.Toy
"""


def test_a_worker_has_the_commands_folder_path_and_variables_and_no_others(cluster, cli, tmp_path):
    (tmp_path / "engine.py").write_text(NOTES_ITS_LOAD)
    path = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    env = ON_LOOPBACK | {"SLOTSIM_MARK": "ours", "OTHER_MARK": "secret", "PYTHONPATH": path}
    done = cli("fuzz", "--backend", "engine.py:build", "--runs", 9, "--ray", cluster[0], env=env)
    assert done.returncode == 0, done.stderr
    assert set((tmp_path / "loads").read_text().splitlines()) == {"ours None"}


@pytest.mark.sglang
def test_a_plugin_is_found_and_sees_the_engines_variables(cluster, cli, tmp_path):
    (tmp_path / "pl.py").write_text(
        "import os\ndef f():\n    raise Exception(os.getenv('SGLANG_X'))"
    )
    arguments = ("--engine", "1.0.1", "--plugin", "pl.py:f", "--ray", cluster[0])
    done = cli("fuzz", *arguments, env=ON_LOOPBACK | {"SGLANG_X": "seen"})
    assert "the plugin pl.py:f raised Exception: seen" in done.stderr


GPU_JOBS = """\
import sys
from slotsim.backend.protocol import Target
from slotsim.sim.workers.protocol import Job, call
from slotsim.sim.workers.start import start_workers

with start_workers(Target(backend="engine.py:build", device="cuda"), 1, ray=sys.argv[1]) as workers:
    assert all(call(workers, Job(bool, 30)) for _ in range(6))
"""


def test_jobs_with_a_gpu_do_not_each_import_the_engine(cluster, tmp_path):
    (tmp_path / "engine.py").write_text("build = print\nprint('x', file=open('loads', 'a'))")
    command = [sys.executable, "-c", GPU_JOBS, cluster[0]]
    subprocess.run(command, cwd=tmp_path, env=os.environ | ON_LOOPBACK, check=True, timeout=300)
    assert len((tmp_path / "loads").read_text().split()) <= 2


@contextlib.contextmanager
def searching(address, folder):
    """A long search that has found something."""
    arguments = ["fuzz", "--fault", "donate-and-free", "--keep-going", "--time", "500", "--json"]
    command = [sys.executable, "-m", "slotsim", *arguments, "--ray", address]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, env=os.environ | ON_LOOPBACK, **pipes) as process:
        try:
            next(line for line in process.stderr if line.startswith("found"))
            yield process
        finally:
            process.kill()


def test_sigterm_still_gives_the_report(cluster, tmp_path):
    with searching(cluster[0], tmp_path) as process:
        process.send_signal(signal.SIGTERM)
        report = json.loads(process.communicate(timeout=120)[0])
    assert (process.returncode, report["interrupted"]) == (1, True)


def test_a_search_ends_when_the_last_node_is_lost(cluster, tmp_path):
    """It leaves the cluster with no CPU, so it is the last test to use it."""
    address, head = cluster
    with searching(address, tmp_path) as process:
        print(file=head.stdin, flush=True)
        report = process.communicate(timeout=60)[0]
    assert (process.returncode, "has lost every node" in report) == (1, True), report
    assert list(tmp_path.glob(".slotsim/findings/*.toml"))


def test_a_client_address_names_the_extra_that_it_needs(cli, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['grpc'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    done = cli("fuzz", "--ray", "ray://127.0.0.1:1")
    assert (done.returncode, "needs grpc: run pip install '.[ray]'" in done.stderr) == (2, True)


def test_a_wrong_address_is_a_quick_error(cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = cli("fuzz", "--ray", f"127.0.0.1:{closed.getsockname()[1]}")
    assert (done.returncode, "cannot reach a cluster" in done.stderr) == (2, True)

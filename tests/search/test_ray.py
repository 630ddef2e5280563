"""`--ray` on a real cluster on loopback."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from gate.checkouts import ENGINE, LEAKS_AT_FIVE, Checkout

pytest.importorskip("ray")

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
            yield address, psutil.Process(head.pid)


def test_a_campaign_survives_a_killed_worker_with_the_findings_of_a_local_run(
    cluster, cli, tmp_path
):
    address, head = cluster
    arguments = ["fuzz", "--fault", "donate-and-free", "--keep-going", "--runs", "500", "--json"]
    command = [sys.executable, "-m", "slotsim", *arguments, "--ray", address]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | ON_LOOPBACK, **pipes) as process:
        next(line for line in process.stderr if line.startswith("found"))
        workers = [
            each for each in head.children(recursive=True) if each.name().startswith("ray::")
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


def test_a_wrong_address_is_a_quick_error(cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = cli("fuzz", "--ray", f"127.0.0.1:{closed.getsockname()[1]}")
    assert (done.returncode, "cannot reach a cluster" in done.stderr) == (2, True)

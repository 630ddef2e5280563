"""A real SGLang server on this CPU, with a fault of 1.0.1 that leaves it running."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from confirm.mock_server import MockServer
from confirm.mocked import run_script

from slotsim.backend.edits import places_of
from slotsim.backend.live.process import booted
from slotsim.backend.protocol import Target
from slotsim.backend.releases import locate
from slotsim.backend.sglang.record import RECORD
from slotsim.errors import MissingExtra
from slotsim.scenarios.reader import read_one
from slotsim.sim.confirm import servers
from slotsim.sim.novelty.known import published_faults

pytestmark = [pytest.mark.slow, pytest.mark.sglang]

NAME = "session-holds-last-row"
KNOWN = RECORD.faults.parent
WITNESS = KNOWN / f"{NAME}.toml"
SOURCE, BOOTER = read_one(str(WITNESS)), RECORD.serving().booter


def cured_copy(folder):
    shutil.copytree(locate(RECORD, "1.0.1"), folder, ignore=shutil.ignore_patterns("*.pyc"))
    faults = published_faults(Target(backend="sglang"))
    (cure,) = next(fault.entry.cure for fault in faults if fault.name == NAME)
    text = (folder / cure.file).read_text()
    (folder / cure.file).write_text(text.replace(places_of(cure.old, text)[0][0], cure.new.strip()))
    return folder


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition):
    deadline = time.monotonic() + 400
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return value


def test_a_fault_shows_in_all_three_ways_and_not_once_it_is_cured(cli, tmp_path):
    done = cli("confirm", WITNESS, "--engine", "1.0.1", "--export", "report", "--json")
    seen = [done.returncode, *map(done.json.get, ("confirmed", "symptom", "control"))]
    assert seen == [1, True, "unanswered", "pass"]
    report = (tmp_path / "report" / "report.md").read_text()
    assert "0.5.18" in report and "--max-running-requests 1 " in report and "It shows on" in report

    with booted(BOOTER, SOURCE.scenario, locate(RECORD, "1.0.1")) as server:
        processes = [psutil.Process(server.pid), *psutil.Process(server.pid).children(True)]
        key = {"SGLANG_ADMIN_API_KEY": server.key}
        done = cli("confirm", WITNESS, "--url", server.url, "--yes", env=key)
        assert done.returncode == 1 and "CONFIRMED" in done.stdout
        assert done.stderr.startswith("A confirmed crash will kill the server")
        assert "--enable-streaming-session" in done.stderr
        assert server.key not in done.stdout + done.stderr
        assert run_script(tmp_path / "report", server.url, server.key) == (1, "FAIL")
        assert {host for host, _ in server.listening()} == {"127.0.0.1"}
    assert len(processes) > 1 and wait_until(lambda: all(map(is_gone, processes)))

    cured = cured_copy(tmp_path / "cured")
    prepared = servers.prepare(SOURCE, Target(backend="sglang", engine=str(cured)))
    assert prepared.engine == "SGLang 1.0.1 (a checkout)"
    with booted(BOOTER, SOURCE.scenario, cured) as server:
        played = servers.on_booted(prepared, BOOTER, server, print)
        assert (played.is_confirmed, played.control) == (False, "pass")
        assert played.played.verdict.plays
        assert run_script(tmp_path / "report", server.url, server.key) == (0, "pass")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_server_goes_with_the_command(how, tmp_path):
    boot = f"""
import signal, time, slotsim
from slotsim.backend.live.process import booted
from slotsim.backend.releases import locate
from slotsim.backend.sglang.record import RECORD
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
with booted(RECORD.serving().booter, slotsim.load({str(WITNESS)!r}), locate(RECORD, "1.0.1")):
    time.sleep(500)
"""
    variables = os.environ | {"TMPDIR": str(tmp_path)}
    with psutil.Popen(
        [sys.executable, "-c", boot], env=variables, stderr=subprocess.DEVNULL
    ) as command:
        wait_until(lambda: len(command.children()) == 2)
        time.sleep(1)
        started = command.children(recursive=True)
        assert list(tmp_path.glob("slotsim-server-*"))
        command.send_signal(how)
    assert wait_until(lambda: all(map(is_gone, started)) and not list(tmp_path.iterdir()))


def test_a_server_of_the_users_is_not_touched_unasked(cli):
    with MockServer({}) as server:
        done = cli("confirm", WITNESS, "--url", server.url, input="")
    assert done.returncode == 2 and "Add --yes" in done.stderr and server.seen == []


def test_what_a_cpu_cannot_boot_is_offered_as_an_export():
    witness = read_one(str(KNOWN / "store-asks-virtual-node.toml")).scenario
    with pytest.raises(servers.Unbootable, match="with a host cache"):
        servers.booter_for(Target(backend="sglang"), witness)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(MissingExtra, match=r"needs uvicorn: run pip install '\.\[confirm\]'"):
        servers.booter_for(Target(backend="sglang"), SOURCE.scenario)


@pytest.mark.vllm
def test_a_fault_of_vllm_is_exported(cli, tmp_path):
    witness = Path(
        str(KNOWN).replace("sglang/known", "vllm/known"), "preempted-after-scheduling.toml"
    )
    done = cli("confirm", witness, "--engine", "0.35.0", "--export", "report", "--json")
    assert (done.returncode, done.json["confirmed"], done.json["control"]) == (0, False, None)
    assert "cannot boot a vLLM server" in done.stderr
    report = (tmp_path / "report" / "report.md").read_text()
    assert "vllm serve" in report and "has not been tried on a whole server" in report
    assert "class VllmWire" in (tmp_path / "report" / "reproduce.py").read_text()

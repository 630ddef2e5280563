"""Boot a server on this CPU, on loopback, and make sure that it does not outlive us."""

import contextlib
import json
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from slotsim.backend.live.serving import Boot, Booter
from slotsim.errors import SlotsimError
from slotsim.scenarios.scenario import Scenario

LOOPBACK = "127.0.0.1"
_BOOT_LIMIT_S = 1800
_GUARD = Path(__file__).with_name("guard.py")


@dataclass(frozen=True)
class Booted:
    url: str
    key: str = field(repr=False)
    pid: int
    log_file: Path

    def log(self) -> str:
        return self.log_file.read_text(errors="replace").replace(self.key, "KEY")

    def has_exited(self) -> bool:
        # It is not reaped, so no other process can get its session's id before the guard's kill.
        return bool(psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE)

    def listening(self) -> set[tuple[str, int]]:
        """Every address on which one of its processes takes connections or datagrams."""
        found: set[tuple[str, int]] = set()
        server = psutil.Process(self.pid)
        for process in (server, *server.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                sockets = process.net_connections("inet")
                found.update(tuple(each.laddr) for each in sockets if not each.raddr)
        return found


@contextlib.contextmanager
def booted(booter: Booter, scenario: Scenario, engine_folder: Path | None) -> Iterator[Booted]:
    """A server with the scenario's settings, from this folder or else the installed engine."""
    port, key = free_port(), secrets.token_hex(16)
    with contextlib.ExitStack() as undo:
        scratch = tempfile.TemporaryDirectory(prefix="slotsim-server-", ignore_cleanup_errors=True)
        folder = Path(undo.enter_context(scratch))
        boot = booter.boot(scenario, folder, port, key)
        server = undo.enter_context(_start(boot, folder))
        guard = subprocess.Popen(
            [sys.executable, "-P", _GUARD, str(server.pid), str(folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        undo.enter_context(guard)
        # It does nothing until it has its job, so it never runs unguarded.
        job = boot.job | {"engine_folder": engine_folder and str(engine_folder)}
        print(json.dumps(job), file=server.stdin, flush=True)
        running = Booted(f"http://{LOOPBACK}:{port}", key, server.pid, folder / "server.log")
        _wait_until_up(running, port)
        yield running


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def _start(boot: Boot, folder: Path) -> "subprocess.Popen[str]":
    with (folder / "server.log").open("w") as log:
        return subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", boot.module],
            env=boot.environment | {"TMPDIR": str(folder)},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            text=True,
            start_new_session=True,
        )


def _wait_until_up(server: Booted, port: int) -> None:
    """Nothing is sent until the port is seen to be this server's, and not another program's."""
    deadline = time.monotonic() + _BOOT_LIMIT_S
    while True:
        addresses = server.listening()
        if outside := sorted(host for host, _ in addresses if host not in (LOOPBACK, "::1")):
            raise SlotsimError(f"the server listened on {outside[0]}, so it was stopped.")
        if (LOOPBACK, port) in addresses:
            return
        if server.has_exited() or time.monotonic() > deadline:
            raise SlotsimError(f"the server did not boot. Its log ends:\n{tail_of(server.log())}")
        time.sleep(0.5)


def tail_of(log: str) -> str:
    return "\n".join(f"  {line[:300]}" for line in log.strip().splitlines()[-15:])

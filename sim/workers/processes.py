"""The supervisor's hold on a host and on its workers: start them, end them, read their remains."""

import contextlib
import functools
import itertools
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from mmap import mmap
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle
from pathlib import Path

from msgspec.structs import astuple

from slotsim.backend.protocol import Features, Target
from slotsim.backend.sites import short_path
from slotsim.errors import SlotsimError
from slotsim.invariants.step import Site
from slotsim.sim.limits import START_LIMIT_S
from slotsim.sim.workers import nursery
from slotsim.sim.workers.host import Files, Fork, Kill, in_a_fork
from slotsim.sim.workers.protocol import Lost, Reason
from slotsim.sim.workers.pulse import LOOK_S, SIZE, Patience, Pulse

_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')
_PROGRAM = (
    f"import gc, sys; gc.disable(); from {Fork.__module__} import Connection, main; "
    "gc.freeze(); gc.enable(); main(Connection(int(sys.argv[1])), sys.argv[2])"
)


class Host:
    """It starts to import the engine at once."""

    def __init__(self, target: Target) -> None:
        self._scratch = Path(tempfile.mkdtemp(prefix="slotsim-"))
        self._numbers = itertools.count()
        self._process: subprocess.Popen[bytes] | None = None
        if door := nursery.door_for(target):
            work = functools.partial(in_a_fork, str(self._scratch), list(sys.path))
            self._pid, self._control = nursery.fork(door, work)
        else:
            self._control, self._process = self._start_program()
            self._pid = self._process.pid
        with contextlib.suppress(OSError):  # A dead host shows at the first fork.
            self._control.send(target)

    def _start_program(self) -> tuple[Connection, "subprocess.Popen[bytes]"]:
        ours, theirs = Pipe()
        with theirs:
            return ours, subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno()), str(self._scratch)],
                pass_fds=[theirs.fileno()],
                env=nursery.child_environment(self._scratch),
                stdin=subprocess.DEVNULL,
                stdout=2,  # Whatever an engine prints must stay out of --json.
                start_new_session=True,  # Ctrl-C is for the parent, which has findings to save.
            )

    def fork(self, warm_up: Callable[[], None] | None) -> "Worker | Lost":
        """A loss leaves this host of no more use."""
        stem = self._scratch / str(next(self._numbers))
        files = Files(*(stem.with_suffix(each) for each in (".pulse", ".notes", ".stack")))
        ours, theirs = Pipe()
        try:
            with theirs, files.pulse.open("w+b", buffering=0) as shared:
                shared.write(bytes(SIZE))
                pulse = Pulse(mmap(shared.fileno(), SIZE))
                self._control.send(Fork(files, warm_up))
                send_handle(self._control, theirs.fileno(), self._pid)
            pulse.allow(START_LIMIT_S)
            patience = Patience(pulse, self._pid)
            while not ours.poll(LOOK_S):
                if patience.has_run_out():
                    return Lost("hung")
            pid, reply = ours.recv()
        except (EOFError, ConnectionError, FileNotFoundError):
            return Lost("died")
        worker = Worker(self, pid, ours, pulse, files, reply)
        if isinstance(reply, SlotsimError):
            worker.kill()
            raise reply
        return worker

    def kill(self, pid: int, *, wants_exit_code: bool = False) -> int | None:
        """Only a worker's parent can be sure that the pid is still the worker's."""
        with contextlib.suppress(EOFError, OSError):  # Then `close` takes the workers along.
            self._control.send(Kill(pid, wants_exit_code))
            if wants_exit_code and self._control.poll(START_LIMIT_S):
                return int(self._control.recv())
        return None

    def close(self) -> None:
        if not self._control.closed:
            self._control.close()
            nursery.kill_group(self._pid)
        if self._process is not None:
            self._process.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)


@dataclass
class Worker:
    host: Host
    pid: int
    connection: Connection
    pulse: Pulse
    files: Files
    features: Features

    def kill(self) -> None:
        self.host.kill(self.pid)
        self._forget()

    def lose(self, reason: Reason) -> Lost:
        """End it, and say where it was."""
        stack, notes = "", []
        with contextlib.suppress(OSError):
            if reason == "hung":
                os.kill(self.pid, signal.SIGUSR1)
                time.sleep(0.2)
            stack = self.files.stack.read_text(errors="replace")
        exit_code = self.host.kill(self.pid, wants_exit_code=True)
        with (
            contextlib.suppress(OSError, EOFError, pickle.UnpicklingError),
            self.files.notes.open("rb") as file,
        ):
            while True:
                notes.append(pickle.load(file))
        self._forget()
        found = reversed(_FRAME.findall(stack))
        frames = tuple(Site(short_path(path), int(line), name) for path, line, name in found)
        return Lost(reason, frames, tuple(notes), exit_code if reason == "died" else None)

    def _forget(self) -> None:
        self.connection.close()
        for path in astuple(self.files):
            path.unlink(missing_ok=True)

"""The child process that imports an engine once, and forks a worker whenever it is asked to.

SGLang takes seconds to import and patches its process for good, so it never enters the user's.
A fork after the import takes milliseconds. The host builds no engine itself, since a fork after
that would hang in gloo. CUDA does not survive a fork at all, so there each worker does the import.
"""

import contextlib
import faulthandler
import itertools
import os
import shutil
import signal
import sys
import traceback
from collections.abc import Callable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import Any, NoReturn

from slotsim.backend import loading
from slotsim.backend.protocol import Engine, Target
from slotsim.errors import SlotsimError, internal_error


def main(control_fd: int, scratch: str) -> NoReturn:
    control = Connection(control_fd)
    try:
        target = control.recv()
        if target.device == "cuda":
            _fork_before_importing(control, target, Path(scratch))
        else:
            _import_before_forking(control, target, Path(scratch))
    except (EOFError, OSError):
        pass  # The parent has finished, or was killed.
    except BaseException:
        traceback.print_exc()
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)  # This takes the workers along, hung ones too.
    os._exit(0)


def _import_before_forking(control: Connection, target: Target, scratch: Path) -> None:
    engine = _attempt(lambda: loading.load(target))
    control.send(engine if isinstance(engine, SlotsimError) else engine.features)
    while not isinstance(engine, SlotsimError):
        worker_fd = recv_handle(control)
        _reap()
        pid = os.fork()
        if pid == 0:
            control.close()
            _serve(Connection(worker_fd), engine, scratch)
        os.close(worker_fd)
        control.send(pid)


def _fork_before_importing(control: Connection, target: Target, scratch: Path) -> None:
    """The first child says what the engine supports, and then is the first worker."""
    for number in itertools.count():
        if number:
            control.poll(None)  # Another worker is wanted.
        _reap()
        ours, theirs = Pipe()
        pid = os.fork()
        if pid == 0:
            control.close()
            ours.close()
            _import_and_serve(theirs, target, scratch)
        theirs.close()
        with ours:
            reply = ours.recv()
            if not number:
                control.send(reply)
            elif isinstance(reply, SlotsimError):
                return
            worker_fd = recv_handle(control)
            send_handle(ours, worker_fd, pid)
        os.close(worker_fd)
        control.send(pid)


def _import_and_serve(host: Connection, target: Target, scratch: Path) -> NoReturn:
    try:
        engine = _attempt(lambda: loading.load(target))
        host.send(engine if isinstance(engine, SlotsimError) else engine.features)
        _serve(Connection(recv_handle(host)), engine, scratch)
    finally:
        os._exit(0)


def stack_file(scratch: Path, pid: int) -> Path:
    """Where a worker writes its stack if it crashes, or when it gets SIGUSR1."""
    return scratch / f"{pid}.stack"


def _serve(connection: Connection, engine: Engine, scratch: Path) -> NoReturn:
    try:
        with stack_file(scratch, os.getpid()).open("w") as stack:
            faulthandler.enable(stack, all_threads=False)
            faulthandler.register(signal.SIGUSR1, stack, all_threads=False)
            while True:
                connection.send(_attempt(lambda: connection.recv()(engine)))
    finally:
        os._exit(0)


def _attempt(work: Callable[[], Any]) -> Any:
    """The work's value, or its error in a form that pickles."""
    try:
        return work()
    except Exception as error:
        return internal_error(error)


def _reap() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])

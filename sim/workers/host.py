"""The child process that imports an engine once, and forks a worker whenever it is asked to.

SGLang takes seconds to import and patches its process for good, so it never enters the user's.
A fork after the import takes milliseconds. The host builds no engine itself, since a fork after
that would hang in gloo. CUDA does not survive a fork at all, so there each worker does the import.

It is started as a program, since multiprocessing's own `spawn` would run the user's script again.
"""

import contextlib
import faulthandler
import functools
import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from mmap import mmap
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import recv_handle
from pathlib import Path
from typing import IO, Any, NoReturn

from msgspec import Struct

from slotsim.backend import loading
from slotsim.backend.protocol import Engine, Target
from slotsim.errors import SlotsimError, internal_error
from slotsim.sim.workers import pulse


class Files(Struct, frozen=True):
    """What a worker shares with its supervisor, who can still read it after a death."""

    pulse: Path
    notes: Path
    stack: Path
    """Written if it crashes, or when it gets SIGUSR1."""


class Fork(Struct, frozen=True):
    """The worker's end of a pipe follows. It answers there, with its pid and the features."""

    files: Files
    warm_up: Callable[[], None] | None


class Kill(Struct, frozen=True):
    pid: int
    wants_exit_code: bool


def main(control: Connection, scratch: str) -> NoReturn:
    try:
        _obey(control, control.recv())
    except (EOFError, OSError):
        pass  # The parent has finished, or was killed.
    except BaseException:
        traceback.print_exc()
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)  # This takes the workers along, hung ones too.
    os._exit(0)


def in_a_fork(scratch: str, path: list[str], control: Connection) -> NoReturn:
    """`main`, for a host that a nursery has forked."""
    os.dup2(2, 1)
    os.environ["TMPDIR"] = tempfile.tempdir = scratch
    sys.path[:] = path
    main(control, scratch)


def _obey(control: Connection, target: Target) -> NoReturn:
    load = functools.partial(_attempt, functools.partial(loading.load, target))
    with _while_the_parent_lives():
        engine = None if target.device == "cuda" else load()
    workers: dict[int | None, BaseProcess] = {}
    while True:
        request = control.recv()
        if isinstance(request, Kill):
            worker = workers.pop(request.pid)
            worker.kill()
            if request.wants_exit_code:
                worker.join()
                control.send(worker.exitcode)
            continue
        with Connection(recv_handle(control)) as connection:
            ready = engine and _warmed(engine, request)
            arguments = (control, connection, request, ready, load)
            worker = multiprocessing.get_context("fork").Process(target=_work, args=arguments)
            worker.start()
            workers[worker.pid] = worker


@contextlib.contextmanager
def _while_the_parent_lives() -> Iterator[None]:
    """An import may hang, and nobody reads the parent's pipe meanwhile. A thread bars forks."""
    parent = os.getppid()

    def look(*_: object) -> None:
        if os.getppid() != parent:
            os.killpg(0, signal.SIGKILL)

    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, 1, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)


def _leave(notes: IO[bytes], note: object) -> None:
    """A note matters only after a death, so a full disk must not fail the job that leaves one."""
    with contextlib.suppress(OSError):
        pickle.dump(note, notes)


def _warmed(engine: Engine | SlotsimError, request: Fork) -> Engine | SlotsimError:
    if isinstance(engine, Engine) and request.warm_up is not None:
        return _attempt(request.warm_up) or engine
    return engine


def _work(
    control: Connection,
    connection: Connection,
    request: Fork,
    ready: Engine | SlotsimError | None,
    load: Callable[[], Engine | SlotsimError],
) -> NoReturn:
    try:
        control.close()
        engine = ready or _warmed(load(), request)
        if isinstance(engine, SlotsimError):
            connection.send((os.getpid(), engine))
        else:
            _serve(connection, engine, request.files)
    finally:
        os._exit(1)


def _serve(connection: Connection, engine: Engine, files: Files) -> NoReturn:
    with (
        files.stack.open("w") as stack,
        files.notes.open("ab", buffering=0) as notes,
        files.pulse.open("r+b") as shared,
    ):
        faulthandler.enable(stack, all_threads=False)
        faulthandler.register(signal.SIGUSR1, stack, all_threads=False)
        memory = mmap(shared.fileno(), pulse.SIZE)
        pulse.here.pulse = pulse.Pulse(memory, functools.partial(_leave, notes))
        connection.send((os.getpid(), engine.features))
        while True:
            # A value that does not pickle is an error of ours, and no death of the engine's.
            reply = _attempt(lambda: pickle.dumps(connection.recv()(engine)))
            notes.truncate(0)
            connection.send_bytes(reply if isinstance(reply, bytes) else pickle.dumps(reply))


def _attempt(work: Callable[[], Any]) -> Any:
    """The work's value, or its error in a form that pickles."""
    try:
        return work()
    except (Exception, SystemExit) as error:
        return internal_error(error)

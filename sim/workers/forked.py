"""Run work in a copy of this process: it has the caller's patches, and can spoil nothing here."""

import contextlib
import gc
import os
import signal
import warnings
from collections.abc import Callable
from mmap import mmap
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import NoReturn, TypeVar

from slotsim.errors import SlotsimError, internal_error
from slotsim.sim.workers.protocol import Lost
from slotsim.sim.workers.pulse import LOOK_S, SIZE, Patience, Pulse, here

Value = TypeVar("Value")


def in_a_copy(work: Callable[[], Value], limit_s: float) -> Value | Lost:
    """The value must pickle. A copy that waits for a thread which it lacks is lost as hung."""
    pulse, (ours, theirs) = Pulse(mmap(-1, SIZE)), Pipe(duplex=False)
    pulse.allow(limit_s)
    with ours:
        with theirs, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            if (pid := os.fork()) == 0:
                ours.close()
                _serve(work, pulse, theirs)
        try:
            patience = Patience(pulse, pid)
            while not ours.poll(LOOK_S):
                if patience.is_gone or patience.has_run_out():
                    return Lost("died" if patience.is_gone else "hung")
            value: Value | SlotsimError = ours.recv()
        except (EOFError, OSError):
            return Lost("died")
        finally:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
    if isinstance(value, SlotsimError):
        raise value
    return value


def _serve(work: Callable[[], object], pulse: Pulse, connection: Connection) -> NoReturn:
    try:
        gc.freeze()  # The caller's garbage has finalizers, which are the caller's to run.
        for output in (1, 2):  # What the caller has yet to flush must not come out twice.
            os.dup2(os.open(os.devnull, os.O_WRONLY), output)
        here.pulse = pulse
        try:
            connection.send(work())
        except (Exception, SystemExit) as error:
            connection.send(internal_error(error))
    finally:
        os._exit(0)

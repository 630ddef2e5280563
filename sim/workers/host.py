"""The child process that imports an engine once, and forks a worker whenever it is asked to.

SGLang takes seconds to import and patches its process for good, so it never enters the user's.
A fork after the import takes milliseconds. The host builds no engine itself, since a fork after
that would hang in gloo.
"""

import contextlib
import faulthandler
import os
import shutil
import signal
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path
from typing import Any, NoReturn

from slotsim.backend import targets
from slotsim.backend.protocol import Engine
from slotsim.errors import SlotsimError


def main(control_fd: int, scratch: str) -> NoReturn:
    control = Connection(control_fd)
    try:
        target = control.recv()
        engine = _attempt(lambda: targets.load(target))
        control.send(engine if isinstance(engine, SlotsimError) else engine.features)
        while not isinstance(engine, SlotsimError):
            worker_fd = recv_handle(control)
            _reap()
            pid = os.fork()
            if pid == 0:
                control.close()
                _serve(Connection(worker_fd), engine, Path(scratch))
            os.close(worker_fd)
            control.send(pid)
    except (EOFError, OSError):
        pass  # The parent has finished, or was killed.
    except BaseException:
        traceback.print_exc()
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)  # This takes the workers along, hung ones too.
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
    """The work's value, or its error. Backends report an engine's errors, so this one is ours."""
    try:
        return work()
    except SlotsimError as error:
        return error
    except Exception as error:
        return internal_error(error)


def internal_error(error: Exception) -> SlotsimError:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    details = "".join(traceback.format_exception(error)) if os.environ.get("SLOTSIM_DEBUG") else ""
    return SlotsimError(
        f"slotsim or its backend failed, which is not a finding: {type(error).__name__}: {error} "
        f"at {frame.filename}:{frame.lineno}. "
        + (f"\n{details}" if details else "Set SLOTSIM_DEBUG=1 for the traceback.")
    )


def _reap() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])

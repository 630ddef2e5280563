"""A process that has done the slow imports, and forks a fresh child for whoever asks.

`--watch` runs each round and each host in such a child. The nursery itself never imports the code
under test, so a child reads all of that anew. A request is one end of a pipe, sent through the
nursery's *door*. That is a single message, so an asker that is killed leaves nothing half said.
"""

import contextlib
import gc
import importlib
import os
import pkgutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path

from slotsim.backend import registry
from slotsim.backend.protocol import Target
from slotsim.errors import SlotsimError, internal_error

PLAIN = ""
"""The name of the nursery that has imported no engine's libraries."""
doors: dict[str, Connection] = {}
"""In a round of `--watch`, by the name of the backend whose libraries are behind each."""

_PROGRAM = f"""
import sys
try:
    from slotsim.backend.bytecode import distrust_all
    distrust_all(sys.argv[4:])
    from {__name__} import serve
except Exception as error:
    sys.exit(f"error: {{type(error).__name__}}: {{error}}")
serve(*sys.argv[1:4])
"""
_TICK_NS = 20_000_000
"""A file's times come from a clock that lags by less than this."""


def door_for(target: Target) -> Connection | None:
    return (doors.get(target.backend) if target.device == "cpu" else None) or doors.get(PLAIN)


def fork(door: Connection, work: Callable[[Connection], object]) -> tuple[int, Connection]:
    """The pid of a child, which leads a process group, and a pipe. `work` gets the other end."""
    ours, theirs = Pipe()
    try:
        with theirs:
            send_handle(door, theirs.fileno(), 0)
        ours.send(work)
        return ours.recv(), ours
    except (EOFError, OSError):
        raise SlotsimError("the process that --watch keeps warm has ended.") from None


def child_environment(scratch: Path) -> dict[str, str]:
    return {
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        **os.environ,
        "PYTHONHASHSEED": "0",  # An engine may go through a set of request ids.
        "TMPDIR": str(scratch),
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
    }


def kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


class Nursery:
    def __init__(
        self, backend: str, module: str, *, edited: Sequence[Path], scratch: Path, stdout: int
    ) -> None:
        """It imports `module` and the backend's libraries. Under `edited` no .pyc is trusted."""
        self._started_ns = time.time_ns() - _TICK_NS
        self._stamps: dict[str, int | None] = {}
        self.door, theirs = Pipe()
        arguments = (theirs.fileno(), backend, module, *edited)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, *map(str, arguments)],
                pass_fds=[theirs.fileno()],
                env=child_environment(scratch),
                stdin=subprocess.PIPE,  # Its end tells the nursery of ours.
                stdout=stdout,
                start_new_session=True,
            )

    def wait(self) -> None:
        """Until its imports are done."""
        if not self._stamps:
            with fork(self.door, _tell_files)[1] as pipe:
                stamps = {file: _changed_ns(file) for file in pipe.recv()}
            # One that changed during the imports may have been read before the change.
            now = range(self._started_ns, time.time_ns())
            self._stamps = {file: -1 if (at or 0) in now else at for file, at in stamps.items()}

    @property
    def is_fresh(self) -> bool:
        """It lives, and no file that it has imported has changed."""
        is_same = all(_changed_ns(file) == at for file, at in self._stamps.items())
        return is_same and self._process.poll() is None

    def kill_children(self) -> None:
        _kill_children_of(self._process.pid)

    def close(self) -> None:
        self.door.close()
        if self._process.poll() is None:
            self.kill_children()
            self._process.kill()
        self._process.communicate()


def serve(door_number: str, backend: str, module: str) -> None:
    """The nursery's program. It returns only in a child, whose work is then done."""
    gc.disable()
    try:
        pkgutil.resolve_name(module)
        list(registry.records())
        if backend != PLAIN and (warm := registry.record_named(backend).warm):
            warm()
    except Exception as error:
        sys.exit(f"error: {internal_error(error)}")
    gc.freeze()
    gc.enable()
    with Connection(int(door_number)) as door:
        pipe = _forked(door)
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    importlib.invalidate_caches()
    with contextlib.suppress(EOFError, ConnectionError):  # The asker was killed.
        work = pipe.recv()
        pipe.send(os.getpid())
        work(pipe)


def _forked(door: Connection) -> Connection:
    with contextlib.suppress(EOFError):
        while 0 not in wait([door, 0]):
            pipe = Connection(recv_handle(door))
            with contextlib.suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
            if os.fork() == 0:
                return pipe
            pipe.close()
    _kill_children_of(os.getpid())
    os._exit(0)


def _kill_children_of(pid: int) -> None:
    import psutil  # Only --watch gets here.

    with contextlib.suppress(psutil.NoSuchProcess):
        for child in psutil.Process(pid).children():
            kill_group(child.pid)


def _tell_files(pipe: Connection) -> None:
    files = (getattr(module, "__dict__", {}).get("__file__") for module in sys.modules.values())
    pipe.send([file for file in files if isinstance(file, str)])
    os._exit(0)


def _changed_ns(file: str) -> int | None:
    """No program can set this time back, as `touch` and `cp -p` can a file's mtime."""
    try:
        return os.stat(file).st_ctime_ns  # noqa: PTH116
    except OSError:
        return None

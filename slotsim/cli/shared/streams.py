"""Keep standard output for the report, and let no stream's failure end a command halfway."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from typing import Any, TextIO

from slotsim.errors import SlotsimError


class _Outlet(io.FileIO):
    """It drops what cannot be written, and remembers why."""

    error: OSError | None = None

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.error = error
            return len(data)


@contextlib.contextmanager
def guarded_streams() -> Iterator[None]:
    """Inside, only `sys.stdout` leads to standard output. Afterwards nothing does.

    Descriptor 1 becomes standard error, for a backend's compiled code and its child processes.
    """
    # A closed stream's number would go to the next file that is opened.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    outlet = _Outlet(os.dup(1), "w", closefd=False)
    os.dup2(2, 1)
    sys.stdin = sys.stdin or os.fdopen(0, closefd=False)
    sys.stdout = stdout = _text(outlet, sys.stdout)
    sys.stderr = _text(_Outlet(2, "w", closefd=False), sys.stderr)
    try:
        yield
    finally:
        stdout.flush()
        sys.stdout = sys.stderr
        # A reader that has left, as `head` does, has all that it wanted.
        if outlet.error and not isinstance(outlet.error, BrokenPipeError):
            raise SlotsimError(f"cannot write to standard output: {outlet.error.strerror}.")


def _text(outlet: _Outlet, like: TextIO | None) -> TextIO:
    encoding = like.encoding if like else "utf-8"
    buffer = io.BufferedWriter(outlet)
    return io.TextIOWrapper(buffer, encoding, "backslashreplace", line_buffering=True)

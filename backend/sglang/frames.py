"""Tell the engine's frames from ours and from libraries', for tracebacks and for blame."""

import functools
from pathlib import Path

from slotsim.backend.sglang import source
from slotsim.backend.sites import crash_at, frames_of, is_library, site_at
from slotsim.invariants.step import Crash

_ADAPTER = Path(__file__).resolve().parent
_OURS = [_ADAPTER.parents[1] / name for name in ("backend", "invariants", "sim", "slotsim")]
"""In a checkout, these are not among the installed libraries."""
_PASS_THROUGH = ("wrapper",)
"""Our functions that only hand their arguments on, so that what fails below them is not ours."""


class StandInError(Exception):
    """The part that a stand-in replaces would raise here too, so the error is SGLang's to meet."""


@functools.cache
def is_adapter_file(filename: str) -> bool:
    return Path(filename).resolve().is_relative_to(_ADAPTER)


@functools.cache
def is_engine_file(filename: str) -> bool:
    """SGLang's code, and whatever a plugin has put into it."""
    path = Path(filename).resolve()
    if path.is_relative_to(source.package_folder().resolve()):
        return True
    return not (is_library(filename) or any(map(path.is_relative_to, _OURS)))


def raised_by_adapter(error: BaseException) -> bool:
    if isinstance(error, StandInError):
        return False
    for code, _ in reversed(frames_of(error.__traceback__)):
        if is_engine_file(code.co_filename):
            return False
        if is_adapter_file(code.co_filename) and code.co_name not in _PASS_THROUGH:
            return True
    return True


def crash_of(error: BaseException) -> Crash:
    frames = frames_of(error.__traceback__)
    sites = [site_at(code, line) for code, line in frames if is_engine_file(code.co_filename)]
    return crash_at(error, sites)


def describe_ours(error: BaseException) -> str:
    """An error in the adapter, with the line that a bug report needs."""
    frames = [
        frame for frame in frames_of(error.__traceback__) if is_adapter_file(frame[0].co_filename)
    ]
    where = f" at {site_at(*frames[-1])}" if frames else ""
    return f"{type(error).__name__}: {error}{where}"

"""Turn frames and tracebacks into sites, with paths that read the same on any machine."""

import functools
import inspect
import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from types import CodeType, TracebackType

from slotsim.backend import registry
from slotsim.invariants.step import Crash, Site


@functools.lru_cache(maxsize=4096)
def site_at(code: CodeType, line: int) -> Site:
    return Site(short_path(code.co_filename), line, code.co_name)


def site_of(function: Callable[..., object]) -> Site:
    """The `def` of a function, under its decorators. Its code may be swapped at any time."""
    return _definition(_undecorated(function).__code__)


_undecorated = functools.lru_cache(maxsize=256)(inspect.unwrap)


@functools.lru_cache(maxsize=256)
def _definition(code: CodeType) -> Site:
    try:
        lines, first = inspect.getsourcelines(code)
    except (OSError, SyntaxError):
        return site_at(code, code.co_firstlineno)
    offsets = (offset for offset, line in enumerate(lines) if line.lstrip().startswith("def "))
    return site_at(code, first + next(offsets, 0))


def crash_of(error: Exception, package: str) -> Crash:
    """The crash, if the engine in this package raised. The adapter's own error is raised again."""
    sites = [site_at(code, line) for code, line in frames_of(error.__traceback__)]
    engine = [site for site in sites if site.file.startswith(f"{package}/")]
    last = next(site for site in reversed(sites) if site in engine or site.file == sites[0].file)
    if last not in engine:
        raise error
    return crash_at(error, engine)


def crash_at(error: BaseException, sites: Sequence[Site]) -> Crash:
    # An object's address differs from run to run, and a finding must not.
    return Crash.of(error, sites, re.sub(r" at 0x[0-9a-f]+", "", str(error)))


def frames_of(traceback: TracebackType | None) -> list[tuple[CodeType, int]]:
    """The code and line of each frame, outermost first."""
    frames = []
    while traceback is not None:
        frames.append((traceback.tb_frame.f_code, traceback.tb_lineno))
        traceback = traceback.tb_next
    return frames


@functools.lru_cache(maxsize=1024)
def short_path(filename: str) -> str:
    """The path from an engine's package or slotsim's checkout down, or else the file's name."""
    path = Path(filename).resolve()
    ours = Path(__file__).resolve().parents[1]
    if path.is_relative_to(ours / "backend"):
        return path.relative_to(ours).as_posix()
    for parent, record in itertools.product(path.parents, registry.records()):
        if parent.name == record.package and record.is_in(parent.parent):
            return path.relative_to(parent.parent).as_posix()
    return path.name

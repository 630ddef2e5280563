"""Turn frames and tracebacks into sites, with paths that read the same on any machine."""

import dis
import functools
import inspect
import itertools
import linecache
import re
import sysconfig
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from types import CodeType, TracebackType

from slotsim.backend import registry
from slotsim.errors import Uncheckable
from slotsim.invariants.step import Crash, Site

_LIBRARIES = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")]


@functools.lru_cache(maxsize=4096)
def site_at(code: CodeType, line: int) -> Site:
    return Site(short_path(code.co_filename), line, code.co_name)


def site_of(function: Callable[..., object]) -> Site:
    """The `def` of a function, under its decorators. Its code may be swapped at any time."""
    return _definition(_undecorated(function).__code__)


_undecorated = functools.lru_cache(maxsize=256)(inspect.unwrap)


@functools.lru_cache(maxsize=256)
def _definition(code: CodeType) -> Site:
    first = code.co_firstlineno
    lines = linecache.getlines(code.co_filename)[first - 1 :]
    if not (lines and lines[0].lstrip().startswith("@")):
        return site_at(code, first)
    offsets = (offset for offset, line in enumerate(lines) if line.lstrip().startswith("def "))
    return site_at(code, first + next(offsets, 0))


def crash_of(error: Exception, package: str) -> Crash:
    """The crash, if the engine in this package raised. The adapter's own error is raised again.

    What a library raises belongs to whichever of the two called it.
    """
    frames = list(traceback.walk_tb(error.__traceback__))
    owners = [frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames]
    callers = [
        owner
        for owner, (frame, _) in zip(owners, frames, strict=True)
        if owner in (package, owners[0], "slotsim") or not is_library(frame.f_code.co_filename)
    ]
    if callers[-1] != package:
        raise error
    ours = (each for each, owner in zip(frames, owners, strict=True) if owner == package)
    return crash_at(error, [site_at(frame.f_code, line) for frame, line in ours])


def is_deliberate(error: BaseException, is_engine_file: Callable[[str], bool]) -> bool:
    """Whether it comes from the engine's own `raise` or `assert`, and not from what it called."""
    if error.__cause__ and not is_deliberate(error.__cause__, is_engine_file):
        return False
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or not is_engine_file(last.tb_frame.f_code.co_filename):
        return False
    return last.tb_frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]


def failed_start(engine_name: str, error: BaseException) -> Uncheckable:
    """No refusal: a search that drew other settings would pass without the ones that need this."""
    site = site_at(*frames_of(error.__traceback__)[-1])
    text = " ".join(str(error).split())[:400]
    return Uncheckable(
        f"slotsim could not start {engine_name} here: {type(error).__name__}: {text} "
        f"({site}). The engine did not refuse the settings, so look to the "
        "installed packages, to an edit of its start-up code, or to slotsim."
    )


def is_library(filename: str) -> bool:
    """Python's own code, an installed package's, or what one of those has generated."""
    return filename.startswith("<") or any(map(Path(filename).resolve().is_relative_to, _LIBRARIES))


def crash_at(error: BaseException, sites: Sequence[Site]) -> Crash:
    # An object's address differs from run to run, and a finding must not.
    return Crash.of(error, sites, re.sub(r" at 0x[0-9a-f]+", "", str(error)))


def frames_of(start: TracebackType | None) -> list[tuple[CodeType, int]]:
    """The code and line of each frame, outermost first."""
    return [(frame.f_code, line) for frame, line in traceback.walk_tb(start)]


@functools.lru_cache(maxsize=1024)
def short_path(filename: str) -> str:
    """The path from an engine's package or slotsim's checkout down, or else from its package."""
    path = Path(filename).resolve()
    ours = Path(__file__).resolve().parents[1]
    if path.is_relative_to(ours / "backend"):
        return path.relative_to(ours).as_posix()
    for parent, record in itertools.product(path.parents, registry.records()):
        if parent.name == record.package and record.is_in(parent.parent):
            return path.relative_to(parent.parent).as_posix()
    packages = itertools.takewhile(lambda each: (each / "__init__.py").is_file(), path.parents)
    return "/".join(path.parts[-1 - len(list(packages)) :])

"""Turn frames and tracebacks into sites, with paths that read the same on any machine."""

import functools
import itertools
from pathlib import Path
from types import CodeType, TracebackType

from slotsim.backend import registry
from slotsim.invariants.step import Site


@functools.lru_cache(maxsize=4096)
def site_at(code: CodeType, line: int) -> Site:
    return Site(short_path(code.co_filename), line, code.co_name)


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

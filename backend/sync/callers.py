"""Who has called torch, at the moment of a wait."""

import sys
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

import torch

from slotsim.backend.sites import short_path
from slotsim.invariants.step import Site

_LOOKED_THROUGH = (f"{Path(torch.__file__).parent}/", f"{Path(__file__).parent}/", "<")


def callers() -> Iterator[FrameType]:
    """From the caller of torch outwards. The rule that asks is left out."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        filename = frame.f_code.co_filename
        if not filename.startswith(_LOOKED_THROUGH) and "warnings" not in Path(filename).stem:
            yield frame
        frame = frame.f_back


def site_of(frame: FrameType) -> Site:
    """A comprehension goes by its function's name, as it does anyway from Python 3.12."""
    names = [name for name in frame.f_code.co_qualname.split(".") if not name.startswith("<")]
    function = names[-1] if names else frame.f_code.co_name
    return Site(short_path(frame.f_code.co_filename), frame.f_lineno, function)

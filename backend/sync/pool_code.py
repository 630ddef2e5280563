"""Which line of pool code a wait is blamed on. The stand-in model and our hooks are exempt."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

import torch

from slotsim.backend.sites import short_path
from slotsim.invariants.step import Site

_LOOKED_THROUGH = (f"{Path(torch.__file__).parent}/", f"{Path(__file__).parent}/", "<")

_BUILT_IN_MODEL = "backend/builtin/torch_model.py"
_BUILT_IN_READERS = {"TorchMemory.read", "TorchMemory.launch.<locals>.<lambda>"}
"""The trace's reading of ids, and the wait for a forward's tokens, which every engine needs."""

_SGLANG_HELPERS = re.compile(r"sglang/(srt/utils|kernels)/")
"""Their waits are their callers'."""

_SGLANG_POOL_FILES = re.compile(
    r"sglang/srt/(mem_cache/|session/|managers/schedule_(batch|policy)\.py"
    r"|managers/scheduler_components/(prefill_admission|request_retirer)\.py)"
)


def built_in_site() -> Site | None:
    frames = list(_callers())
    for frame in frames:
        code = frame.f_code
        if short_path(code.co_filename) == _BUILT_IN_MODEL or code.co_qualname in _BUILT_IN_READERS:
            return None
    return _site_of(frames[0])


def sglang_site() -> Site | None:
    from slotsim.backend.sglang.frames import is_adapter_file, is_engine_file

    for frame in _callers():
        filename = frame.f_code.co_filename
        if is_adapter_file(filename) and frame.f_code.co_name != "wrapper":
            return None
        if is_engine_file(filename) and not _SGLANG_HELPERS.match(short_path(filename)):
            site = _site_of(frame)
            return site if _is_sglang_pool_code(site) else None
    return None


def _is_sglang_pool_code(site: Site) -> bool:
    """The rest is the model's side, such as reading its tokens. A plugin's code always counts."""
    if not site.file.startswith("sglang/") or "mamba" in site.function:
        return True
    return _SGLANG_POOL_FILES.match(site.file) is not None


def _callers() -> Iterator[FrameType]:
    """From the caller of torch outwards."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        filename = frame.f_code.co_filename
        if not filename.startswith(_LOOKED_THROUGH) and "warnings" not in Path(filename).stem:
            yield frame
        frame = frame.f_back


def _site_of(frame: FrameType) -> Site:
    """A comprehension goes by its function's name, as it does anyway from Python 3.12."""
    names = [name for name in frame.f_code.co_qualname.split(".") if not name.startswith("<")]
    function = names[-1] if names else frame.f_code.co_name
    return Site(short_path(frame.f_code.co_filename), frame.f_lineno, function)

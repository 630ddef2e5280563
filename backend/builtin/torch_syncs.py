"""Which of the torch pool's waits for the device are its pool code's. The model's are exempt."""

from slotsim.backend.protocol import SyncRules
from slotsim.backend.sites import short_path
from slotsim.backend.sync.callers import callers, site_of
from slotsim.invariants.step import Site

_MODEL = "backend/builtin/torch_model.py"
_READERS = {"TorchMemory.read", "TorchMemory.launch.<locals>.<lambda>"}
"""The trace's reading of ids, and the wait for a forward's tokens, which every engine needs."""


def _site() -> Site | None:
    frames = list(callers())
    for frame in frames:
        code = frame.f_code
        if short_path(code.co_filename) == _MODEL or code.co_qualname in _READERS:
            return None
    return site_of(frames[0])


RULES = SyncRules(site=_site)

"""Which files are the engine's ownership code, and so can be suspected."""

from pathlib import Path

from slotsim.backend.code import code_of
from slotsim.backend.protocol import Target
from slotsim.backend.sites import is_library

_OURS = Path(__file__).resolve().parents[2]
_OUR_FOLDERS = ("backend", "invariants", "reports", "scenarios", "sim", "slotsim")


class Scope(dict[str, bool]):
    """For each file name, whether it is in. A plugin's code is, since it may patch the engine."""

    def __init__(self, target: Target) -> None:
        self._code = code_of(target)
        self._takes_others = bool(target.plugins) or not self._code.package

    def __missing__(self, filename: str) -> bool:
        path, code = Path(filename).resolve(), self._code
        if code.package and path.is_relative_to(code.root / code.package):
            is_in = path.relative_to(code.root).as_posix().startswith(code.ownership)
        elif any(path.is_relative_to(_OURS / folder) for folder in _OUR_FOLDERS):
            is_in = False
        else:
            is_users = not is_library(filename) or path.is_relative_to(code.root / code.entry)
            is_in = self._takes_others and is_users
        self[filename] = is_in
        return is_in

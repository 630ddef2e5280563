"""Where an engine's source is, and which of it is ownership code."""

import importlib.machinery
import importlib.util
from pathlib import Path

from msgspec import Struct

from slotsim.backend import registry
from slotsim.backend.protocol import Target
from slotsim.backend.releases import locate
from slotsim.errors import SlotsimError

_OURS = Path(__file__).resolve().parents[1]
_OUR_FOLDERS = ("backend", "invariants", "reports", "scenarios", "sim", "slotsim")


class Code(Struct, frozen=True):
    root: Path
    """Paths are shown from here down, as in findings."""
    package: str
    """The engine's folder under the root. Empty for a user's backend, which may import anything."""
    entry: str
    """A file or folder under the root that every version of this engine has."""
    ownership: tuple[str, ...]
    """How the paths start of the modules that schedule, allocate, cache or transfer."""

    def files(self) -> list[str]:
        """The ownership code. For a user's backend: its module, and the modules beside it."""
        if self.package:
            tops = [(self.root / f"{start}_").parent for start in self.ownership]
            tops = [top if top != self.root else self.root / self.package for top in tops]
        elif self.root.name in ("site-packages", "dist-packages"):
            tops = [self.root / self.entry]
        else:
            packages = (each.parent for each in self.root.glob("*/__init__.py"))
            tops = [self.root / self.entry, *self.root.glob("*.py"), *packages]
            tops = [top for top in tops if not (self.root == _OURS and top.name in _OUR_FOLDERS)]
        paths = {path for top in set(tops) for path in (top, *top.rglob("*.py"))}
        names = (path.relative_to(self.root).as_posix() for path in paths if path.suffix == ".py")
        return sorted(name for name in names if name.startswith(self.ownership))


def code_of(target: Target) -> Code:
    record = registry.record_of(target)
    if record.package:
        root = locate(record, target.engine) or _place_of(record.package).parent
        return Code(
            root.resolve(), record.package, record.entry or record.package, record.ownership
        )
    if target.backend in registry.BUILT_IN:
        package = "backend/builtin"
        return Code(_OURS, package, package, (package,))
    where = target.backend.rpartition(":")[0] or record.load.__module__
    place = Path(where).resolve() if where.endswith(".py") else _place_of(where.partition(".")[0])
    return Code(place.parent, "", place.name, ("",))


def _place_of(name: str) -> Path:
    """A top-level module's file or folder, found without running it."""
    here = [str(Path.cwd())]
    spec = importlib.util.find_spec(name) or importlib.machinery.PathFinder.find_spec(name, here)
    if spec is None:
        raise SlotsimError(f"there is no Python module {name!r}, installed or in this folder.")
    return Path(next(iter(spec.submodule_search_locations or [spec.origin or ""]))).resolve()

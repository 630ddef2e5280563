"""Where an engine's source is, and which of it is ownership code."""

import importlib.machinery
import importlib.util
from pathlib import Path

from msgspec import Struct

from slotsim.backend import registry
from slotsim.backend.protocol import Target
from slotsim.backend.releases import locate
from slotsim.errors import SlotsimError


class Code(Struct, frozen=True):
    root: Path
    """Paths are shown from here down, as in findings."""
    package: str
    """The engine's folder under the root. Empty for a user's backend, which may import anything."""
    entry: str
    """A file or folder under the root that every version of this engine has."""
    ownership: tuple[str, ...]
    """How the paths start of the modules that schedule, allocate, cache or transfer."""


def code_of(target: Target) -> Code:
    record = registry.record_of(target)
    if record.package:
        root = locate(record, target.engine) or _place_of(record.package).parent
        return Code(
            root.resolve(), record.package, record.entry or record.package, record.ownership
        )
    if target.backend in registry.BUILT_IN:
        package = "backend/builtin"
        return Code(Path(__file__).resolve().parents[1], package, package, (package,))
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

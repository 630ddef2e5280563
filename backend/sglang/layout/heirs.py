"""Go from a published name to the live object that has taken its place."""

import importlib
from types import ModuleType
from typing import Any

from slotsim.backend.renames.outline import name_of, scope_of
from slotsim.backend.sglang.layout.current import LAYOUT, module_of, place_of


def imported(full_name: str) -> Any:
    try:
        return importlib.import_module(full_name)
    except ModuleNotFoundError as error:
        if error.name and f"{full_name}.".startswith(f"{error.name}."):
            return None
        raise


def heir_of(owner: Any, name: str) -> tuple[Any, str] | None:
    """Where a renamed member of a module, a class or an object is now."""
    if not (LAYOUT.heirs_of(name) or LAYOUT.declared):
        return None
    kind = (
        None if isinstance(owner, ModuleType) else owner if isinstance(owner, type) else type(owner)
    )
    key = LAYOUT.key_for(name, kind)
    if key and isinstance(heir := LAYOUT.declared[key], str) and not hasattr(owner, name):
        return at(place_of(heir)) if ":" in heir else _along(owner, heir)
    for old, now in LAYOUT.heirs_of(name):
        old_class = name_of(scope_of(old))
        if kind is None:  # The module has defined it, or has imported it.
            fits = not old_class and (module_of(old) == owner.__name__ or not hasattr(owner, name))
        else:
            fits = old_class in LAYOUT.class_names(kind)
        if fits:
            is_here = _inherits(kind, old, now) if kind else _imports(owner, now)
            return (is_here and _along(owner, name_of(now))) or at(now)
    return None


def _inherits(kind: type, old: str, now: str) -> bool:
    """A class may have another member with the heir's name, if the heir has left it."""
    home = name_of(scope_of(now))
    return bool(home) and (name_of(old) == name_of(now) or home in LAYOUT.class_names(kind))


def _imports(module: ModuleType, now: str) -> bool:
    """Whether what it has under the heir's name is the heir, or our stand-in for that."""
    home = getattr(vars(module).get(name_of(now)), "__module__", None) or ""
    return home == module_of(now) or home.partition(".")[0] != module.__name__.partition(".")[0]


def at(place: str | None) -> tuple[Any, str] | None:
    return _along(imported(module_of(place)), place.partition(":")[2]) if place else None


def _along(owner: Any, path: str) -> tuple[Any, str] | None:
    *owners, name = path.split(".")
    for part in owners:
        owner = getattr(owner, part, None)
    return (owner, name) if owner is not None and hasattr(owner, name) else None

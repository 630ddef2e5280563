"""Reach into whichever SGLang is loaded. Releases differ, so names are looked for, not assumed."""

import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from slotsim.errors import Uncheckable

Function = Callable[..., Any]


class Hook(NamedTuple):
    around: Function
    places: tuple[str, ...]
    """Those that SGLang's function has had, newest first."""
    required: bool = True


def engine_name() -> str:
    return f"SGLang {version() or 'of unknown version'}"


def version() -> str:
    return str(getattr(sys.modules["sglang"], "__version__", ""))


@functools.cache
def package_folder() -> Path:
    return Path(sys.modules["sglang"].__path__[0])


def unknown_layout(what: str) -> Uncheckable:
    return Uncheckable(f"{engine_name()} has a layout that slotsim does not know: {what}.")


@functools.cache
def module(name: str) -> Any:
    """`sglang.srt.NAME`, or None where the release lacks it."""
    full_name = f"sglang.srt.{name}"
    try:
        return importlib.import_module(full_name)
    except ModuleNotFoundError as error:
        if error.name and f"{full_name}.".startswith(f"{error.name}."):
            return None
        raise


def locate(*places: str) -> tuple[Any, str] | None:
    """The owner and name of the first `module:Class.attribute` that this release has."""
    for place in places:
        module_name, _, path = place.partition(":")
        *owners, name = path.split(".")
        owner = module(module_name)
        for part in owners:
            owner = getattr(owner, part, None)
        if owner is not None and hasattr(owner, name):
            return owner, name
    return None


def find(*places: str) -> Any:
    """What is at the first of these places. One of them must exist."""
    found = locate(*places)
    if found is None:
        raise unknown_layout(f"there is no sglang.srt.{places[0]}")
    return getattr(*found)


def replace(place: str, value: object) -> None:
    """Put a stand-in at a place, if this release has that place."""
    if found := locate(place):
        setattr(*found, value)


def wrap(*places: str, around: Function, required: bool = True) -> None:
    """Send calls of a function through `around(real, *arguments)`, under every name it has."""
    if not required and locate(*places) is None:
        return
    real = find(*places)
    owner, name = locate(*places) or (None, "")

    @functools.wraps(real)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        return around(real, *arguments, **keywords)

    setattr(owner, name, wrapper)
    if isinstance(owner, ModuleType):
        for importer in loaded_modules():
            if vars(importer).get(name) is real:
                setattr(importer, name, wrapper)


def loaded_modules() -> Iterator[ModuleType]:
    for name, loaded in list(sys.modules.items()):
        if name.startswith("sglang.") and loaded is not None:
            yield loaded


def is_a(value: object, *class_names: str) -> bool:
    """`isinstance` by name, for classes that move between modules or leave."""
    return any(kind.__name__ in class_names for kind in type(value).__mro__)

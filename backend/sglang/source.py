"""Reach into whichever SGLang is loaded. Releases differ, so names are looked for, not assumed.

Every name is the published one. What a checkout has renamed or moved is found through `layout/`.
"""

import functools
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from slotsim.backend.protocol import Target
from slotsim.backend.renames.outline import name_of
from slotsim.backend.sglang.layout.current import LAYOUT, module_of, place_of
from slotsim.backend.sglang.layout.heirs import at, heir_of, imported
from slotsim.errors import SlotsimError, Uncheckable

Function = Callable[..., Any]

_CALLERS = ("sglang.srt.managers", "sglang.srt.mem_cache", "sglang.srt.session")
_waiting: list[Callable[[], None]] = []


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


def follow(target: Target) -> None:
    """Find what this SGLang has renamed or moved. Call once, as soon as its package is imported."""
    LAYOUT.survey(package_folder().parent, target)


def unknown_layout(what: str, *, end: str = ".") -> Uncheckable:
    return Uncheckable(f"{engine_name()} has a layout that slotsim does not know: {what}{end}")


def missing(name: str, owner: object) -> Uncheckable:
    kind = getattr(owner, "__name__", None) if isinstance(owner, type | ModuleType) else None
    what = f"{kind or type(owner).__name__}.{name}"
    return unknown_layout(f"there is no {what}. {LAYOUT.remedy(name, owner)}", end="")


def call_plugin(what: str, function: Function, *arguments: Any) -> Any:
    """What a plugin's function raises is neither our error nor the engine's."""
    try:
        return function(*arguments)
    except Exception as error:
        raise SlotsimError(f"{what} raised {type(error).__name__}: {error}") from error


@functools.cache
def module(name: str) -> Any:
    """`sglang.srt.NAME`, or where its code has moved to. None where the release lacks it."""
    full_name = f"sglang.srt.{name}"
    moves = LAYOUT.renamed.items()
    homes = Counter(module_of(now) for old, now in moves if module_of(old) == full_name)
    return imported(full_name) or next((imported(home) for home, _ in homes.most_common()), None)


def locate(*places: str) -> tuple[Any, str] | None:
    """The owner and name of the first `module:Class.attribute` that this release has."""
    for place in places:
        module_name, _, path = place.partition(":")
        owner, found = module(module_name), None
        for part in path.split("."):
            if not (found := _member(owner, part)):
                break
            owner = getattr(*found)
        # A method may have left a class that is gone too.
        found = found or at(LAYOUT.renamed.get(place_of(place)))
        if found:
            return found
        # A class that only other releases have is no loss, whatever its method is called.
        LAYOUT.note_miss(lost_name(f"{module_name}:{part}"))
    return None


def _member(owner: Any, name: str) -> tuple[Any, str] | None:
    if owner is None:
        return None
    return heir_of(owner, name) or ((owner, name) if hasattr(owner, name) else None)


def find(*places: str) -> Any:
    """What is at the first of these places. One of them must exist."""
    found = locate(*places)
    if found is None:
        raise not_found(*places)
    return getattr(*found)


def not_found(*places: str) -> Uncheckable:
    name = lost_name(*places) or name_of(places[0])
    place = next(each for each in places if name in each)
    return unknown_layout(f"there is no sglang.srt.{place}. {LAYOUT.remedy(name)}", end="")


def lost_name(*places: str) -> str | None:
    """The first name in these places that the nearest release has, and this SGLang has not."""
    lost = {name_of(old) for old in LAYOUT.lost if old not in LAYOUT.renamed}
    names = (name for place in places for name in place.partition(":")[2].split("."))
    return next((name for name in names if name in lost), None)


def name_now(name: str) -> str:
    """What the function with this published name is called in the loaded SGLang."""
    return next((name_of(now) for _, now in LAYOUT.heirs_of(name)), name)


def replace(place: str, value: object, *, required: bool = False) -> None:
    """Put a stand-in at a place, if this release has that place."""
    if found := locate(place):
        setattr(*found, value)
    else:
        _put_off(functools.partial(replace, place, value, required=required), [place], required)


def _put_off(again: Callable[[], None], places: Sequence[str], required: bool) -> None:
    """The stand-ins go in before the plugins run, and a plugin may yet map a lost name."""
    if not LAYOUT.has_plugins_run and lost_name(*places):
        _waiting.append(again)
    elif required:
        raise not_found(*places)


def after_plugins() -> None:
    LAYOUT.has_plugins_run = True
    while _waiting:
        _waiting.pop(0)()


def wrap(*places: str, around: Function, required: bool = True) -> None:
    """Send calls of a function through `around(real, *arguments)`, under every name it has."""
    if locate(*places) is None:
        again = functools.partial(wrap, *places, around=around, required=required)
        _put_off(again, places, required)
        return
    real = find(*places)
    owner, name = locate(*places) or (None, "")
    wrapper = wrapped(real, around)
    setattr(owner, name, wrapper)
    if isinstance(owner, ModuleType):
        for importer in loaded_modules():
            names = vars(importer)
            # Only the callers of stations are searched for an import under another name.
            for each in list(names) if importer.__name__.startswith(_CALLERS) else (name,):
                if names.get(each) is real:
                    names[each] = wrapper


def wrapped(real: Function, around: Function) -> Function:
    @functools.wraps(real)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        return around(real, *arguments, **keywords)

    return wrapper


def loaded_modules() -> Iterator[ModuleType]:
    for name, loaded in list(sys.modules.items()):
        if name.startswith("sglang.") and loaded is not None:
            yield loaded


def is_a(value: object, *class_names: str) -> bool:
    """`isinstance` by name, for classes that move between modules or leave."""
    declared = (LAYOUT.declared.get(name) for name in class_names)
    wanted = {*class_names, *(name_of(heir) for heir in declared if isinstance(heir, str))}
    return not wanted.isdisjoint(LAYOUT.class_names(type(value)))

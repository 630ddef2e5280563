"""Let a fork's plugin declare what the fork has and SGLang has not. docs/forks.md has the manual.

def register():
    register_holder("spare_states", "mamba", lambda scheduler: scheduler.spare_states)
"""

import inspect
import re
from collections.abc import Callable
from typing import Any, get_args

from slotsim.backend.sglang import features, source
from slotsim.backend.sglang.census import extras
from slotsim.backend.sglang.layout import aliases
from slotsim.backend.sglang.layout.current import LAYOUT
from slotsim.errors import SlotsimError, suggest
from slotsim.scenarios.scenario import Station

__all__ = [
    "register_holder",
    "register_lock",
    "register_pin",
    "register_pool",
    "register_rename",
    "register_station",
]

_PATH = r"[^\W\d]\w*(\.\w+)*"
_STATIONS = [each for each in get_args(Station) if each != "idle"]
"""An idle step tells the runner that the engine is at rest."""


def register_holder(name: str, pool: str, read: Callable[[Any], Any]) -> None:
    """Count the ids that `read(scheduler)` gives as owned by `name`, at every census.

    They may be a tensor, a list of ints or of tensors, or None. With pages, an id is a page.
    """
    names = (*features.pool_names(), *extras.POOLS)
    if pool not in names:
        raise SlotsimError(f"register_holder: there is no pool {pool!r}. {suggest(pool, names)}")
    _need_functions("register_holder", read=read)
    extras.DECLARED.append((name, pool, read))


def register_lock(name: str, read: Callable[[Any], Any]) -> None:
    """Count the tree locks that `read(scheduler)` gives. None may be left once all work is done.

    A lock is what `tree_cache.lock()` returned, or a pair of a node and what `inc_lock_ref()`
    returned for it. Give one, a list or a dict of them, or None.
    """
    _add_lock("register_lock", extras.DeclaredLock(name, read, is_pin=False))


def register_pin(name: str, read: Callable[[Any], Any]) -> None:
    """As `register_lock`, for locks that may be kept for good."""
    _add_lock("register_pin", extras.DeclaredLock(name, read, is_pin=True))


def register_station(place: str, station: str) -> None:
    """Take no census inside the function at `module:Class.name`, and take one after it."""
    if station not in _STATIONS:
        advice = suggest(str(station), _STATIONS)
        raise SlotsimError(f"register_station: the station cannot be {station!r}. {advice}")
    if not re.fullmatch(f"{_PATH}:{_PATH}", str(place)):
        raise SlotsimError(
            f"register_station: {place!r} is no place. Give a module and a function, "
            'as in "managers.scheduler:Scheduler.compact".'
        )
    place = place.removeprefix("sglang.srt.")
    found = source.locate(place)
    if found is None:
        raise SlotsimError(f"register_station: {source.engine_name()} has no sglang.srt.{place}.")
    real = inspect.getattr_static(*found)
    if not inspect.isfunction(real) or inspect.isgeneratorfunction(real):
        raise SlotsimError(f"register_station: {place} is not a plain function or method.")
    extras.STATIONS[place] = _STATIONS[_STATIONS.index(station)]


def register_pool(
    name: str,
    read: Callable[[Any], Any],
    *,
    size: Callable[[Any], int],
    free: Callable[[Any], Any],
    held: Callable[[Any], Any] | None = None,
    first_id: int = 0,
) -> None:
    """Check that each id of a pool of the fork's own has one owner.

    `read(scheduler)` gives its allocator, or None in a run without one. `size` and `free` take that
    allocator, and `held` takes a request. Any other owner needs `register_holder`.
    """
    if not re.fullmatch(r"\w[\w-]*", str(name)) or name in (*features.pool_names(), *extras.POOLS):
        raise SlotsimError(f"register_pool: {name!r} is not a word that no other pool has.")
    _need_functions("register_pool", read=read, size=size, free=free, held=held or read)
    if not isinstance(first_id, int) or first_id < 0:
        raise SlotsimError(f"register_pool: first_id cannot be {first_id!r}. Give 0 or more.")
    extras.POOLS[name] = extras.DeclaredPool(name, read, size, free, held, first_id)


def register_rename(name: str, now: str | Callable[[Any], Any] | None) -> None:
    """Say what has become of a `name` or a `Class.name` of the published releases.

    `now` is its new name, a path from the same object, a `module:name`, or None if it is gone.
    For a `Class.name` it may also be a function that takes the object and gives the old value.
    """
    if not re.fullmatch(r"\w+(\.\w+)?", str(name)):
        raise SlotsimError(f"register_rename: {name!r} is neither a name nor a Class.name.")
    if callable(now) and "." not in name:
        raise SlotsimError(f'register_rename: with a function, name the class too: "Class.{name}".')
    is_path = isinstance(now, str) and re.fullmatch(f"({_PATH}:)?{_PATH}", now)
    if not (is_path or now is None or callable(now)):
        raise SlotsimError(
            f"register_rename: {name} cannot become {now!r}. Give a name, a function or None."
        )
    LAYOUT.declare(name, now)
    aliases.install(again=True)


def _add_lock(called: str, declared: extras.DeclaredLock) -> None:
    _need_functions(called, read=declared.read)
    if any(each.name == declared.name for each in extras.LOCKS):
        raise SlotsimError(f"{called}: there is a lock or a pin called {declared.name!r} already.")
    extras.LOCKS.append(declared)


def _need_functions(called: str, **given: object) -> None:
    for key, value in given.items():
        if not callable(value):
            raise SlotsimError(f"{called}: {key} must be a function, and {value!r:.60} is not.")

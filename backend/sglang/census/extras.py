"""What plugins have declared through `forks.py`, and the reading of the ids that they give."""

from collections.abc import Callable
from typing import Any, NamedTuple

from slotsim.backend.sglang import source
from slotsim.backend.sglang.layout.current import LAYOUT
from slotsim.invariants.holds import Hold
from slotsim.scenarios.scenario import Station

Reader = Callable[[Any], Any]


class DeclaredLock(NamedTuple):
    name: str
    read: Reader
    is_pin: bool

    @property
    def title(self) -> str:
        return f"the {'pin' if self.is_pin else 'lock'} {self.name!r}"


class DeclaredPool(NamedTuple):
    name: str
    read: Reader
    size: Reader
    free: Reader
    held: Reader | None
    first_id: int

    @property
    def title(self) -> str:
        return f"the pool {self.name!r}"


DECLARED: list[tuple[str, str, Reader]] = []
"""Each holder's name, its pool, and what reads its ids from the scheduler."""
LOCKS: list[DeclaredLock] = []
POOLS: dict[str, DeclaredPool] = {}
STATIONS: dict[str, Station] = {}
"""By place."""


def extra_holds(scheduler: Any, pool: str) -> list[Hold]:
    return [
        Hold("extra", name, read_ids(f"the holder {name!r}", read, scheduler))
        for name, held_pool, read in DECLARED
        if held_pool == pool
    ]


def read_ids(title: str, read: Reader, owner: object) -> list[int]:
    ids: list[int] = source.call_plugin(title, lambda: _flatten(read(owner)))
    return ids


def _flatten(ids: Any) -> list[int]:
    ids = ids.tolist() if hasattr(ids, "tolist") else ids
    if ids is None:
        return []
    if isinstance(ids, str | float):
        raise TypeError(f"an id must be a whole number, and {ids!r:.40} is not")
    return [ids] if isinstance(ids, int) else [one for part in ids for one in _flatten(part)]


def refuse_undeclared(attribute: str, owner: str) -> None:
    """An attribute that looks as if it holds slots needs a holder of its name."""
    if LAYOUT.is_new_name(attribute) or any(name == attribute for name, _, _ in DECLARED):
        return
    if former := LAYOUT.former_name(attribute):
        raise source.unknown_layout(
            f"there is no {owner}.{former}. {LAYOUT.remedy(former)}", end=""
        )
    raise source.unknown_layout(
        f"{owner}.{attribute} may hold slots. "
        f"Declare it in a plugin, with register_holder({attribute!r}, ...)"
    )

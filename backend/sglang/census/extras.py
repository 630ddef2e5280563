"""The holders that plugins have declared, with `forks.register_holder`."""

from collections.abc import Callable
from typing import Any

from slotsim.backend.sglang import source
from slotsim.errors import SlotsimError
from slotsim.invariants.holds import Hold

DECLARED: list[tuple[str, str, Callable[[Any], Any]]] = []
"""Each one's name, its pool, and what reads its ids from the scheduler."""


def extra_holds(scheduler: Any, pool: str) -> list[Hold]:
    holds = []
    for name, held_pool, read in DECLARED:
        if held_pool == pool:
            try:
                holds.append(Hold("extra", name, _flatten(read(scheduler))))
            except Exception as error:
                message = f"the holder {name!r} raised {type(error).__name__}: {error}"
                raise SlotsimError(message) from error
    return holds


def _flatten(ids: Any) -> list[int]:
    ids = ids.tolist() if hasattr(ids, "tolist") else ids
    if ids is None:
        return []
    return [ids] if isinstance(ids, int) else [one for part in ids for one in _flatten(part)]


def refuse_undeclared(attribute: str, owner: str) -> None:
    """An attribute that looks as if it holds slots needs a holder of its name."""
    if all(name != attribute for name, _, _ in DECLARED):
        raise source.unknown_layout(
            f"{owner}.{attribute} may hold slots. "
            f"Declare it in a plugin, with register_holder({attribute!r}, ...)"
        )

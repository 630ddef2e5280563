"""Let a fork's plugin tell the census about slots that it keeps where SGLang keeps none.

def register():
    register_holder("spare_states", "mamba", lambda scheduler: scheduler.spare_states)
"""

from collections.abc import Callable
from typing import Any

from slotsim.backend.sglang import source
from slotsim.errors import SlotsimError, suggest
from slotsim.invariants.census import Claim

_POOLS = ("kv", "swa", "mamba", "checkpoint", "req")
_HOLDERS: list[tuple[str, str, Callable[[Any], Any]]] = []


def register_holder(name: str, pool: str, read: Callable[[Any], Any]) -> None:
    """Count the ids that `read(scheduler)` gives as owned by `name`, at every census.

    They may be a tensor, a list of ints or of tensors, or None. With pages, an id is a page.
    """
    if pool not in _POOLS:
        raise SlotsimError(f"register_holder: there is no pool {pool!r}. {suggest(pool, _POOLS)}")
    _HOLDERS.append((name, pool, read))


def extra_claims(scheduler: Any, pool: str) -> list[Claim]:
    claims = []
    for name, held_pool, read in _HOLDERS:
        if held_pool == pool:
            try:
                claims.append(Claim("extra", name, _flatten(read(scheduler))))
            except Exception as error:
                message = f"the holder {name!r} raised {type(error).__name__}: {error}"
                raise SlotsimError(message) from error
    return claims


def _flatten(ids: Any) -> list[int]:
    ids = ids.tolist() if hasattr(ids, "tolist") else ids
    if ids is None:
        return []
    return [ids] if isinstance(ids, int) else [one for part in ids for one in _flatten(part)]


def refuse_undeclared(attribute: str, owner: str) -> None:
    """An attribute that looks as if it holds slots needs a holder of its name."""
    if all(name != attribute for name, _, _ in _HOLDERS):
        raise source.unknown_layout(
            f"{owner}.{attribute} may hold slots. "
            f"Declare it in a plugin, with register_holder({attribute!r}, ...)"
        )

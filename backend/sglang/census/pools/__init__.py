"""SGLang's pools, each an object. To add one, write its class and list it in `KINDS`."""

from typing import Any

from slotsim.backend.sglang.census.pools.base import EnginePool
from slotsim.backend.sglang.census.pools.pages import KvPool, WindowPool
from slotsim.backend.sglang.census.pools.rows import RowPool
from slotsim.backend.sglang.census.pools.states import CheckpointPool, StatePool

KINDS: tuple[type[EnginePool], ...] = (KvPool, WindowPool, StatePool, CheckpointPool, RowPool)
"""In the order in which they are checked and reported."""


def pools_of(scheduler: Any) -> list[EnginePool]:
    """The pools that this scheduler has."""
    found = [(kind, kind.allocator_of(scheduler)) for kind in KINDS]
    return [kind(scheduler, allocator) for kind, allocator in found if allocator is not None]

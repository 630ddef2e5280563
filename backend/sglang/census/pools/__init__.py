"""The pools that every model has, each an object. A feature brings its own."""

from collections.abc import Sequence

from slotsim.backend.sglang.census.pools.base import EnginePool
from slotsim.backend.sglang.census.pools.pages import KvPool
from slotsim.backend.sglang.census.pools.rows import RowPool


def with_core_pools(others: Sequence[type[EnginePool]]) -> list[type[EnginePool]]:
    """In the order in which they are checked and reported."""
    return [KvPool, *others, RowPool]

"""The `meta` pool, whose entries carry a request's first token from one server to the other."""

from typing import Any

from slotsim.backend.sglang.census.pools.base import EnginePool
from slotsim.invariants.holds import Ids


class MetaPool(EnginePool):
    name = "meta"
    first_id = 0

    @classmethod
    def allocator_of(cls, scheduler: Any) -> Any:
        return getattr(scheduler, "req_to_metadata_buffer_idx_allocator", None)

    def free_ids(self) -> Ids:
        return list(self.allocator.free_slots)

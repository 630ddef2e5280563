"""The `req` pool: the rows of the table from a request's positions to its KV slots."""

from collections.abc import Sequence
from typing import Any

from slotsim.backend.sglang.census.holders import Holder
from slotsim.backend.sglang.census.pools.base import EnginePool
from slotsim.invariants.holds import Hold, Ids


class RowPool(EnginePool):
    name = "req"

    @classmethod
    def allocator_of(cls, scheduler: Any) -> Any:
        return scheduler.req_to_token_pool

    def measure(self) -> None:
        """A decode server has further rows, for requests whose prompts are yet to arrive."""
        self.size = self.allocator.size + getattr(self.allocator, "pre_alloc_size", 0)

    def free_ids(self) -> Ids:
        rows: Ids = self.allocator.free_slots
        return rows

    def held(self, holders: Sequence[Holder]) -> list[Hold]:
        return [Hold(h.party, h.name, [h.row]) for h in holders if h.row is not None]

"""A pool that a plugin has declared."""

from typing import Any

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.extras import DeclaredPool, read_ids
from slotsim.backend.sglang.census.pools.base import EnginePool, Survey
from slotsim.errors import SlotsimError
from slotsim.invariants.holds import Counter, Ids


def pool_for(declared: DeclaredPool) -> type[EnginePool]:
    class ForkPool(EnginePool):
        name, first_id, slot_fields = declared.name, declared.first_id, (declared.name,)

        def __init__(self, scheduler: Any, allocator: Any) -> None:
            self.scheduler, self.allocator, self.unit = scheduler, allocator, 1
            self.size = source.call_plugin(declared.title, declared.size, allocator)
            if not isinstance(self.size, int) or self.size < 1:
                raise SlotsimError(f"{declared.title} has the size {self.size!r}. Give a count.")

        @classmethod
        def allocator_of(cls, scheduler: Any) -> Any:
            return source.call_plugin(declared.title, declared.read, scheduler)

        def free_ids(self) -> Ids:
            return read_ids(declared.title, declared.free, self.allocator)

        def counters(self, survey: Survey) -> list[Counter]:
            return []

    return ForkPool

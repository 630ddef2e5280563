"""The `kv`, `swa` and `mamba` pools of unified memory, in the virtual ids that their holders have.

Each has ids for the whole buffer, so a free id promises no room, and no free total is compared.
"""

from typing import Any

import numpy as np
from msgspec.structs import replace

from slotsim.backend.sglang.census.holders import FULL, WINDOW
from slotsim.backend.sglang.census.pools.base import Survey
from slotsim.backend.sglang.census.pools.pages import KvPool
from slotsim.backend.sglang.census.pools.queues import queued, refuse_unknown_queues
from slotsim.backend.sglang.features.mamba.pools import StatePool
from slotsim.backend.sglang.features.unified.bands import UNBOUND, Band, real_bands
from slotsim.backend.sglang.features.window.pool import WindowPool
from slotsim.backend.sglang.model.storage import Array
from slotsim.invariants.holds import Counter, Hold, Ids, Pool

_OF_BOTH = ("free_group", "free_page_reps_group")
_OF_KV_ALONE = ("full_free_group", "full_page_reps_group")


def _band(scheduler: Any, pool: str) -> Any:
    return real_bands(scheduler.token_to_kv_pool_allocator).get(pool)


def _queued(owner: Any, names: tuple[str, ...]) -> list[Array]:
    return [pages for name in names for pages in queued(owner, name, owner.page_size)]


def _deferred(queues: list[Array]) -> list[Hold]:
    return [Hold("deferred", "", pages) for pages in queues]


class VirtualKvPool(KvPool):
    @classmethod
    def allocator_of(cls, scheduler: Any) -> Any:
        return _band(scheduler, cls.name)

    def measure(self) -> None:
        self.outer, band = self.scheduler.token_to_kv_pool_allocator, Band(self.allocator)
        refuse_unknown_queues(self.outer)
        self.first_id, self.size = band.first_page, band.page_count

    @property
    def room_tokens(self) -> int:
        return int(self.scheduler.max_total_num_tokens)

    def free_ids(self) -> Ids:
        return self.free_list.of(self.allocator.free_virtual_ids)

    def free_totals(self) -> list[Counter]:
        return []

    def set_aside(self) -> list[Hold]:
        above = _queued(self.outer, _OF_BOTH + _OF_KV_ALONE)
        return _deferred(above + _queued(self.allocator, _OF_BOTH))


class VirtualWindowPool(WindowPool):
    """It has no ids of its own. One of `kv` is free here while the window's table has no page."""

    @classmethod
    def allocator_of(cls, scheduler: Any) -> Any:
        return _band(scheduler, cls.name)

    def measure(self) -> None:
        self.outer, self._band = self.scheduler.token_to_kv_pool_allocator, Band(self.allocator)
        owner = Band(_band(self.scheduler, "kv"))
        self.first_id, self.size = owner.first_page, owner.page_count

    @property
    def room_tokens(self) -> int:
        return int(self.outer.size_swa)

    def free_ids(self) -> Ids:
        pages = self._band.page_of_id()[self.first_id : self.first_id + self.size]
        return np.flatnonzero(pages == UNBOUND) + self.first_id

    def free_totals(self) -> list[Counter]:
        return []

    def set_aside(self) -> list[Hold]:
        table = self._band.page_of_id()
        above = [ids[table.take(ids, mode="clip") > 0] for ids in _queued(self.outer, _OF_BOTH)]
        return _deferred(above + _queued(self.allocator, _OF_BOTH))

    def read(self, survey: Survey) -> Pool:
        """A node's window value has the pages of when it was made. SGLang goes by its `kv` ids."""
        nodes = [
            replace(node, slots=node.slots | {WINDOW: node.slots[FULL]})
            if WINDOW in node.slots
            else node
            for node in survey.nodes
        ]
        return super().read(replace(survey, nodes=nodes))


class VirtualStatePool(StatePool):
    @classmethod
    def allocator_of(cls, scheduler: Any) -> Any:
        return _band(scheduler, cls.name) and super().allocator_of(scheduler)

    def measure(self) -> None:
        self._band = Band(_band(self.scheduler, self.name))
        self.first_id, self.size = self._band.first_page, self._band.page_count

    def free_ids(self) -> Ids:
        return self.free_list.of(self._band.real.free_virtual_ids)

    def free_totals(self) -> list[Counter]:
        return []

    def set_aside(self) -> list[Hold]:
        return super().set_aside() + _deferred(_queued(self._band.real, _OF_BOTH))

"""The physical pages of each band, as pools of their own, and what ties them to ids and bytes.

A page is free, as a hole or outside its band's span, or it is pending, or one id is bound to it.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from slotsim.backend.sglang.census.holders import Holder
from slotsim.backend.sglang.census.pools.base import EnginePool
from slotsim.backend.sglang.features.unified.bands import UNBOUND, Band, real_bands
from slotsim.backend.sglang.model.storage import Array
from slotsim.invariants.holds import Counter, Hold, Ids
from slotsim.invariants.violation import Violation, joined, ranges, slots


class PhysicalPool(EnginePool):
    virtual: ClassVar[str]
    """The pool whose ids are bound to these pages."""

    @classmethod
    def allocator_of(cls, scheduler: Any) -> Any:
        return real_bands(scheduler.token_to_kv_pool_allocator).get(cls.virtual)

    def measure(self) -> None:
        self._band = Band(self.allocator)
        self.first_id, self.size = self._band.first_page, self._band.page_count
        self._pages = np.arange(self.first_id + self.size)

    def free_ids(self) -> Ids:
        start, end = self._band.span()
        return joined([self._pages[self.first_id : start], self._pages[end:], self._band.holes()])

    def free_totals(self) -> list[Counter]:
        return []

    def set_aside(self) -> list[Hold]:
        pending = self._band.pending()
        return [Hold("deferred", "", pending)] if len(pending) else []

    def held(self, holders: Sequence[Holder]) -> list[Hold]:
        pages = self._band.page_of_id()[self._band.bound_ids()]
        return [Hold("extra", f"the table of {self.virtual}", pages)]

    def reported(self) -> Sequence[Violation]:
        bound = self._band.bound_ids()
        return [*self._unmatched(bound), *self._bound_though_free(), *self._miscounted(bound)]

    def _unmatched(self, bound: Array) -> Iterator[Violation]:
        """Compaction moves a page to wherever the inverse table says that its id is."""
        inverse = self._band.id_of_page()[self.first_id :]
        right = np.full(len(inverse), UNBOUND)
        right.put(self._band.page_of_id()[bound] - self.first_id, bound, mode="clip")
        if len(wrong := np.flatnonzero(right != inverse)):
            pages = tuple((wrong + self.first_id).tolist())
            there, back = self._id(right[wrong[0]]), self._id(inverse[wrong[0]])
            message = (
                f"the two tables disagree on {slots(self.name, pages)}: "
                f"{there} leads to {pages[0]}, which leads back to {back}"
            )
            yield Violation("counter", self.name, pages, message)

    def _id(self, virtual_id: int) -> str:
        return "no id" if virtual_id == UNBOUND else f"{self.virtual} id {virtual_id}"

    def free_virtual_ids(self) -> Array:
        return self.free_list.of(self.allocator.free_virtual_ids)

    def _bound_though_free(self) -> Iterator[Violation]:
        """The id's next allocation binds it anew, and nothing ever frees the page that it had."""
        free = self.free_virtual_ids()
        pages = self._band.page_of_id().take(free, mode="clip")
        if (is_bound := pages > 0).any():
            lost = tuple(np.unique(pages[is_bound]).tolist())
            ids = ranges(np.unique(free[is_bound]).tolist())
            message = f"{slots(self.name, lost, 'is', 'are')} still bound to free ids ({ids})"
            yield Violation("leak", self.name, lost, message)

    def _miscounted(self, bound: Array) -> Iterator[Violation]:
        total = self.allocator.allocated_count() // self.allocator.page_size
        if total != len(bound):
            message = (
                f"the engine's {self.name} total allocated_count(), in pages, is {total:,}, "
                f"but the census counts {len(bound):,}"
            )
            yield Violation("counter", self.name, (), message)


class PhysicalKvPool(PhysicalPool):
    """Every unified buffer has this band, so it also speaks for the buffer as a whole."""

    name, virtual = "kv-physical", "kv"

    def measure(self) -> None:
        super().measure()
        self._outer = self.scheduler.token_to_kv_pool_allocator
        self._others = {pool: Band(real) for pool, real in real_bands(self._outer).items()}

    def reported(self) -> Sequence[Violation]:
        found = [*super().reported(), *self._overlaps()]
        # SGLang's check first frees the states that an open group has queued, and we only read.
        has_queued = getattr(getattr(self._outer, "mamba_allocator", None), "free_group", None)
        if found or has_queued or not hasattr(self._outer, "verify_byte_accounting"):
            return found
        return [
            Violation("counter", self.name, (), f"SGLang's verify_byte_accounting() says: {each}")
            for each in self._outer.verify_byte_accounting()[:1]
        ]

    def _overlaps(self) -> Iterator[Violation]:
        spans = sorted((*band.byte_span(), pool) for pool, band in self._others.items())
        spans = [span for span in spans if span[0] < span[1]]
        for (_, end, lower), (start, far_end, upper) in itertools.pairwise(spans):
            if start < end:
                message = (
                    f"bytes {start:,} to {min(end, far_end) - 1:,} of unified memory "
                    f"belong to both {lower} and {upper}"
                )
                yield Violation("double-owner", f"{upper}-physical", (), message)


class PhysicalWindowPool(PhysicalPool):
    name, virtual = "swa-physical", "swa"

    def free_virtual_ids(self) -> Array:
        return self.free_list.of(
            self.scheduler.token_to_kv_pool_allocator.full_attn_allocator.free_virtual_ids
        )


class PhysicalStatePool(PhysicalPool):
    name, virtual = "mamba-physical", "mamba"


class PhysicalRowPool(PhysicalPool):
    """With speculation, each row of the token table has a page for a verify's states."""

    name, virtual = "req-physical", "req"

    def free_virtual_ids(self) -> Array:
        return joined([self.scheduler.req_to_token_pool.free_slots])

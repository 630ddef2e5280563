"""The pools of Mamba states: `mamba`, and `checkpoint` where the tree keeps its own in int8."""

import copy
from collections.abc import Sequence
from typing import Any

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import STATE, Holder, session_slots
from slotsim.backend.sglang.census.pools.base import Survey, TreePool
from slotsim.backend.sglang.census.tree import Tree
from slotsim.backend.sglang.model.storage import Array, on_host, state_pools
from slotsim.invariants.holds import Counter, Hold, Ids


class _SlotPool(TreePool):
    component = STATE

    def __init__(self, scheduler: Any, allocator: Any) -> None:
        if not source.is_a(allocator, "MambaSlotAllocator"):
            raise source.unknown_layout(
                f"its {self.name} allocator is a {type(allocator).__name__}"
            )
        super().__init__(scheduler, allocator)

    def free_ids(self) -> Ids:
        return on_host(self.allocator.free_slots)

    def set_aside(self) -> list[Hold]:
        if self.allocator._alloc_iter is None:
            return []
        return [Hold("group", "", [slot.item() for slot in copy.copy(self.allocator._alloc_iter)])]


class StatePool(_SlotPool):
    name = "mamba"

    def __init__(self, scheduler: Any, allocator: Any) -> None:
        super().__init__(scheduler, allocator)
        lessee = getattr(scheduler.tree_cache, "kv_storage", None)
        self._lessee = lessee() if callable(lessee) else lessee

    @classmethod
    def allocator_of(cls, scheduler: Any) -> Any:
        outer, table = scheduler.token_to_kv_pool_allocator, scheduler.req_to_token_pool
        return getattr(outer, "state_slots", None) or getattr(table, "mamba_allocator", None)

    def set_aside(self) -> list[Hold]:
        holds = super().set_aside()
        if (lease := getattr(self._lessee, "_state_lease", None)) is not None:
            holds.append(Hold("group", "for donations", on_host(lease)))
        return holds

    def held(self, holders: Sequence[Holder]) -> list[Hold]:
        return [Hold(h.party, h.name, h.state_ids) for h in holders if h.state_ids]

    def counters(self, survey: Survey) -> list[Counter]:
        counters = super().counters(survey)
        # SGLang consults this total only while idle, and only then is it meant to be right.
        if survey.idle and session_slots(self.scheduler):
            held = self.scheduler.pool_stats_observer.session_held_mamba_slots()
            counters.insert(1, Counter("session_held_mamba_slots()", held, "session"))
        return counters

    def is_cached_in(self, tree: Tree) -> bool:
        return tree.enabled and self.storage.checkpoints is None

    def hashes(self, slot_ids: Array) -> Array:
        states = self.storage.states
        return slot_ids[:0] if states is None else states.read(slot_ids)


class CheckpointPool(_SlotPool):
    name = "checkpoint"

    @classmethod
    def allocator_of(cls, scheduler: Any) -> Any:
        checkpoints = state_pools(scheduler.tp_worker.model_runner)[1]
        return None if checkpoints is None else checkpoints.allocator

    def hashes(self, slot_ids: Array) -> Array:
        checkpoints = self.storage.checkpoints
        return slot_ids[:0] if checkpoints is None else checkpoints.read(slot_ids)

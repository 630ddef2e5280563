"""The pools of Mamba states: `mamba`, and `checkpoint` where the tree keeps its own in int8."""

import copy
from collections.abc import Sequence
from typing import Any

from slotsim.backend.sglang.census.holders import STATE, Holder
from slotsim.backend.sglang.census.pools.base import Survey, TreePool
from slotsim.backend.sglang.census.tree import Tree
from slotsim.backend.sglang.features.mamba.storage import States, state_pools, states_of
from slotsim.backend.sglang.model.storage import Array, on_host
from slotsim.invariants.holds import Counter, Hold, Ids

NO_SLOT = -1
"""A lazy ping-pong buffer marks an entry that has no slot with this."""


class _SlotPool(TreePool):
    component = STATE

    def measure(self) -> None:
        self.require_allocator("MambaSlotAllocator")
        super().measure()

    def free_ids(self) -> Ids:
        return self.free_list.of(self.allocator.free_slots)

    def set_aside(self) -> list[Hold]:
        if getattr(self.allocator, "_alloc_iter", None) is None:
            return []
        return [Hold("group", "", [slot.item() for slot in copy.copy(self.allocator._alloc_iter)])]


class StatePool(_SlotPool):
    name = "mamba"
    slot_fields = ("mamba_pool_idx", "mamba_ping_pong_track_buffer", "mamba_cow_src_index")

    def __init__(self, scheduler: Any, allocator: Any) -> None:
        super().__init__(scheduler, allocator)
        lessee = getattr(scheduler.tree_cache, "kv_storage", None)
        self._lessee = lessee() if callable(lessee) else lessee
        self._contents = states_of(self.runner)
        self._has_checkpoints = state_pools(self.runner)[1] is not None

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
        return [
            Hold(each.party, each.name, ids) for each in holders if (ids := _ids_in(each.record))
        ]

    def counters(self, survey: Survey) -> list[Counter]:
        counters = super().counters(survey)
        # SGLang consults this total only while idle, and only then is it meant to be right.
        if survey.idle and any(holder.party == "session" for holder in survey.holders):
            held = self.scheduler.pool_stats_observer.session_held_mamba_slots()
            counters.insert(
                len(self.free_totals()), Counter("session_held_mamba_slots()", held, "session")
            )
        return counters

    def is_cached_in(self, tree: Tree) -> bool:
        return tree.enabled and not self._has_checkpoints

    def hashes(self, slot_ids: Array) -> Array:
        return self._contents.read(slot_ids)

    def ask_to_evict(self, params: Any, count: int) -> None:
        params.mamba_num = count

    def evicted(self, result: Any) -> int:
        return int(result.mamba_num_evicted)

    def eviction_situations(self, result: Any) -> dict[str, object]:
        kept_pages = self.evicted(result) and not result.num_tokens_evicted
        return super().eviction_situations(result) | {"stateless-inner-node": kept_pages}


def _ids_in(record: Any) -> list[int]:
    if record is None:
        return []
    ids = [] if record.mamba_pool_idx is None else [record.mamba_pool_idx.item()]
    if record.mamba_ping_pong_track_buffer is not None:
        ids += [slot for slot in record.mamba_ping_pong_track_buffer.tolist() if slot != NO_SLOT]
    return ids


class CheckpointPool(_SlotPool):
    name = "checkpoint"

    def __init__(self, scheduler: Any, allocator: Any) -> None:
        super().__init__(scheduler, allocator)
        pool = state_pools(self.runner)[1]
        self._contents = States(pool.conv[0], pool.temporal.qdata, self.name)

    @classmethod
    def allocator_of(cls, scheduler: Any) -> Any:
        checkpoints = state_pools(scheduler.tp_worker.model_runner)[1]
        return None if checkpoints is None else checkpoints.allocator

    def hashes(self, slot_ids: Array) -> Array:
        return self._contents.read(slot_ids)

"""The host cache as a feature: its pools, its holders, its station and its situations."""

from types import SimpleNamespace
from typing import Any

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import Holder, request_holders
from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.features.host import envelopes, kernels, pools
from slotsim.backend.sglang.features.host.layer_waits import LayerWaits
from slotsim.backend.sglang.features.host.locks import Splits, lock_holders
from slotsim.backend.sglang.features.host.rust_locks import count_host_locks
from slotsim.backend.sglang.features.host.transfers import BACKUP, Transfers
from slotsim.backend.sglang.machine import nothing
from slotsim.backend.sglang.source import Function, Hook
from slotsim.backend.sglang.stations import handovers, places
from slotsim.backend.sglang.stations.admission import end_refusal
from slotsim.backend.sglang.stations.stepper import Stepper, Visit
from slotsim.invariants.situations import OF_HOST_CACHE
from slotsim.scenarios.settings import Sim

_TREE = "mem_cache.unified_radix_cache:UnifiedRadixCache"
_OLD_TREE = "mem_cache.hiradix_cache:HiRadixCache"
"""In 0.5.18, a model with only full attention gets this one."""
_CORE = "mem_cache.unified_cache.unified_tree_core:UnifiedTreeCore"
_ENGINE = "mem_cache.l2_transfer:L2TransferEngine"


def _in_both_trees(around: Function, method: str) -> tuple[Hook, Hook]:
    return Hook(around, (f"{_TREE}.{method}",)), Hook(around, (f"{_OLD_TREE}.{method}",), False)


class Host(Feature):
    pools = (
        pools.HostKvPool,
        pools.HostWindowPool,
        pools.HostStatePool,
        envelopes.KvEnvelopes,
        envelopes.WindowEnvelopes,
    )
    situations = frozenset(OF_HOST_CACHE)

    @staticmethod
    def install() -> None:
        kernels.install()
        for tree in (_TREE, _OLD_TREE):  # A hook at exit would keep every run's engine alive.
            source.replace(f"{tree.partition(':')[0]}:atexit", SimpleNamespace(register=nothing))

    def __init__(self, stepper: Stepper, sim: Sim) -> None:
        super().__init__(stepper, sim)
        self._is_decode = stepper.device.lanes.actor.server == "decode"
        self._cache = stepper.reader.tree.cache
        self._controller = controller = pools.controller_of(stepper.scheduler)
        self._transfers = controller and Transfers(controller, stepper.reader.pools)
        self._is_trees = pools.tree_controller_of(stepper.scheduler) is not None
        if controller is not None and not self._is_trees:
            self._transfers.write_name = "offload"
        if getattr(self._cache, "buffer_pipeline", None) is not None:
            self._transfers.locks_loads = False  # Only the request's lock covers them.
        if self._is_trees and stepper.reader.tree.core == "rust":
            count_host_locks(self._cache)
        self._pools = [pool for pool in stepper.reader.pools.values() if pool.tier == "host"]
        receipt = source.find("mem_cache.base_prefix_cache:DecLockRefParams")
        self._splits = Splits() if "skip_lock_node_ids" in receipt.__annotations__ else None
        if controller is not None:
            stepper.attention.before_reads.append(
                LayerWaits(stepper.scheduler.tp_worker.model_runner)
            )

    def holders(self, others: list[Holder]) -> list[Holder]:
        if self._transfers:
            locks = lock_holders(self._cache) if self._is_trees else []
            others = others + locks + self._transfers.holders()
        return self._splits.amend(others) if self._splits else others

    def _state(self) -> object:
        """All that the station `transfer` can change. It gives a step only if it did."""
        queues = [len(getattr(self._controller, f"ack_{lane}_queue")) for lane in ("load", "write")]
        free = [pool.allocator.available_size() for pool in self._pools]
        return self.stepper.reader.tree.transfers(), queues, free

    def _transfer(self, variant: str, requests: tuple[str, ...], real: Function, cache: Any) -> Any:
        if not self._is_trees:
            return real(cache)
        before, visit = self._state(), Visit("transfer", requests, real, variant=(variant,))
        result = self.stepper.call(visit, cache)
        if self._state() != before:
            self.stepper.emit(visit, partial=not requests)
        return result

    def _check_events(self, real: Function, cache: Any) -> Any:
        return self._transfer("acks", (), real, cache)

    def _start_writes(self, real: Function, cache: Any) -> Any:
        return self._transfer("write", (), real, cache)

    def _start_loads(self, real: Function, cache: Any) -> Any:
        end_refusal(self.stepper)
        admitted = tuple(name for name in self.stepper.requests if name in self.stepper.admitted)
        return self._transfer("load", admitted, real, cache)

    def _submit_load(self, real: Function, engine: Any, transfers: Any, **keywords: Any) -> Any:
        parts = self._transfers.parts_of(transfers)
        completion = real(engine, transfers, **keywords)
        self._transfers.note_launched("load", parts)
        if not self.stepper.scheduler.enable_hierarchical_cache:
            return completion  # A decode server is restoring a retracted request.
        moved = {part.pool for part in parts}
        self.stepper.reach(
            {
                "load-back": True,
                "load-back-state": "mamba" in moved,
                "load-back-window": "swa" in moved,
            }
        )
        return completion

    def _submit_write(self, real: Function, engine: Any, transfers: Any, **keywords: Any) -> Any:
        parts = self._transfers.parts_of(transfers)
        completion = real(engine, transfers, **keywords)
        is_backup = self._is_decode and self.stepper.inside("retract")
        self._transfers.note_launched("write", parts, BACKUP * is_backup)
        self.stepper.reached.add("retraction-to-host" if is_backup else self._transfers.write_name)
        return completion

    def _load_back(self, real: Function, *arguments: Any, **keywords: Any) -> Any:
        loaded = real(*arguments, **keywords)
        self.stepper.reach({"load-back-declined": loaded is None or loaded is False})
        return loaded

    def _evict_host(
        self, real: Function, cache: Any, num_tokens: int, *arguments: Any, **keywords: Any
    ) -> Any:
        before = [pool.allocator.available_size() for pool in self._pools]
        result = real(cache, num_tokens, *arguments, **keywords)
        after = [pool.allocator.available_size() for pool in self._pools]
        evicted = after[0] - before[0] if result is None else result
        is_full = evicted < num_tokens and not any(visit.injected for visit in self.stepper.visits)
        self.stepper.reach({"eviction-host": after != before, "host-full": is_full})
        return result

    def _split(self, real: Function, tree: Any, key: Any, child: Any, split_len: int) -> Any:
        made = real(tree, key, child, split_len)
        if self._transfers:
            pending = ("write_through_pending_id", "load_back_pending_id")
            is_moving = any(getattr(child, each, None) is not None for each in pending)
            self.stepper.reach({"split-in-flight": is_moving})
        if self._splits and tree is getattr(self._cache, "tree_core", None):
            holders = request_holders(self.stepper.requests, self.stepper.admitted)
            for feature in self.stepper.features.values():
                holders = holders if feature is self else feature.holders(holders)
            holders += lock_holders(self._cache) if self._is_trees else []
            self._splits.note(child.id, child.parent.id, holders)
        return made

    def _abort(self, real: Function, *arguments: Any) -> Any:
        self.stepper.reach({"abort-in-flight": self._is_trees and self._cache.ongoing_load_back})
        return real(*arguments)

    def _insert(self, real: Function, *arguments: Any) -> Any:
        return handovers.insert(self.stepper, real, *arguments)

    def _evict(self, real: Function, *arguments: Any, **keywords: Any) -> Any:
        return handovers.evict(self.stepper, real, *arguments, **keywords)

    stations = (
        *_in_both_trees(_check_events, "check_hicache_events"),
        *_in_both_trees(_start_loads, "ready_to_load_host_cache"),
        *_in_both_trees(_load_back, "load_back"),
        *_in_both_trees(_evict_host, "evict_host"),
        Hook(_start_writes, (f"{_TREE}.flush_pending_backups",), required=False),
        Hook(_submit_load, (f"{_ENGINE}.submit_host_to_device",)),
        Hook(_submit_write, (f"{_ENGINE}.submit_device_to_host",)),
        Hook(_split, (f"{_CORE}._split_node",), required=False),
        Hook(_split, (f"{_OLD_TREE}._split_node",), required=False),
        Hook(_abort, places.ABORT, required=False),
        Hook(_insert, (f"{_OLD_TREE}.insert",), required=False),
        Hook(_evict, (f"{_OLD_TREE}.evict",), required=False),
    )


FEATURE = Host

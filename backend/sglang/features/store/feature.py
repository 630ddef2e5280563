"""The storage tier as a feature: its stand-ins, its holds, and where prefetches begin and end."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from slotsim.backend.sglang import device, gaps, source
from slotsim.backend.sglang.census.holders import Holder
from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.features.disaggregation import OFFLOAD
from slotsim.backend.sglang.features.host.pools import HostPool, tree_controller_of
from slotsim.backend.sglang.features.store import BUFFER_ONLY, MODE, holds, pages, staging, threads
from slotsim.backend.sglang.features.store.calls import Calls
from slotsim.backend.sglang.features.store.keys import PageKeys
from slotsim.backend.sglang.source import Function, Hook
from slotsim.backend.sglang.stations import places
from slotsim.backend.sglang.stations.stepper import Stepper, Visit
from slotsim.errors import Unsupported
from slotsim.invariants.holds import Census, Hold
from slotsim.invariants.situations import OF_STORE
from slotsim.invariants.violation import Violation
from slotsim.scenarios.events import Fail
from slotsim.scenarios.settings import HOST_CACHE, Config, Sim

_CONTROLLER = "managers.cache_controller"
_HYBRID_CONTROLLER = "mem_cache.hybrid_cache.hybrid_cache_controller"
_TREES = ("mem_cache.unified_radix_cache:UnifiedRadixCache", "mem_cache.hiradix_cache:HiRadixCache")
_HOST_BACKINGS = ("mem_cache.kv.memory.host_backing", "mem_cache.pool_host.unified")
_STAND_INS = {
    f"{_CONTROLLER}:threading": threads.Threading(),
    f"{_CONTROLLER}:Queue": threads.Queue,
    f"{_HYBRID_CONTROLLER}:Queue": threads.Queue,
    "mem_cache.cpp_utils.native_hash:_load_native_hash_module": PageKeys,
    "mem_cache.storage.backend_factory:StorageBackendFactory.create_backend": pages.create,
}


class Store(Feature):
    situations = frozenset(OF_STORE)

    @staticmethod
    def install() -> None:
        for place, stand_in in _STAND_INS.items():
            source.replace(place, stand_in)
        for module in _HOST_BACKINGS:
            leases = f"{module}:_SharedPageEnvelopeHostBacking._LayoutLeaseState"
            source.replace(leases, threads.LeaseDepths)
            source.replace(f"{module}:threading", threads.BackingThreading())

    @staticmethod
    def lacked_keys() -> set[str]:
        return set() if staging.is_readable() else {MODE}

    @staticmethod
    def prepare(sim: Sim) -> None:
        threads.restart()
        Calls()

    @staticmethod
    def keywords(sim: Sim, config: Config, device: str) -> dict[str, Any]:
        """SGLang chooses how to call a store by its name. Ours answers to any."""
        if config.get(MODE) == BUFFER_ONLY and not (sim.store and staging.is_readable()):
            message = f"{BUFFER_ONLY} runs from SGLang 1.0.1, and needs store = true in [sim]."
            raise Unsupported(message, ("config", MODE))
        if not sim.store:
            return {}
        if not (config[HOST_CACHE] or config.get(OFFLOAD)):
            message = f"a store is a tier of the host cache. Remove {HOST_CACHE} = false, or store."
            raise Unsupported(message, ("config", HOST_CACHE))
        for place in _STAND_INS:
            source.find(place)  # Without any one, SGLang would start real threads or write files.
        extra: dict[str, float] = {"interface_v1": 1} if sim.store_zero_copy else {}
        if sim.prefetch_threshold is not None:
            extra["prefetch_threshold"] = sim.prefetch_threshold
        if sim.prefetch_timeout_ms is not None:
            extra["prefetch_timeout_base"] = sim.prefetch_timeout_ms / 1000
            extra["prefetch_timeout_per_ki_token"] = 0
        return {
            "hicache_storage_backend": "dynamic" if sim.store_zero_copy else "file",
            "hicache_storage_backend_extra_config": json.dumps(extra),
        }

    def __init__(self, stepper: Stepper, sim: Sim) -> None:
        super().__init__(stepper, sim)
        self._is_on = sim.store and tree_controller_of(stepper.scheduler) is not None
        if not self._is_on:
            return
        self._calls, self._cache = Calls.newest, stepper.reader.tree.cache
        self._calls.reached = stepper.reached
        self._controller = self._cache.cache_controller
        pools = stepper.reader.pools.values()
        self._pools = {pool.backs: pool for pool in pools if isinstance(pool, HostPool)}
        self._backups = holds.Backups(self._controller, self._pools)
        self._pipeline = getattr(self._cache, "buffer_pipeline", None)

    def holders(self, others: list[Holder]) -> list[Holder]:
        if not self._is_on:
            return others
        by_pool: dict[str, list[Hold]] = {}
        names, pipeline = self.stepper.frontend.request_names, self._pipeline
        if pipeline is not None:
            others = [*others, *staging.lock_holders(pipeline, names)]
        for name, hold in itertools.chain(
            holds.prefetch_holds(self._cache, self._pools, names),
            holds.read_holds(self._calls.filling_here(), self._pools),
            holds.release_holds(self._controller, self._pools),
            self._backups.holds(),
            staging.holds(pipeline, self._pools, self.stepper.reader.pools, names)
            if pipeline
            else (),
        ):
            by_pool.setdefault(name, []).append(hold)
        return [*others, Holder("transfer", "store", None, 0, 0, None, None, holds=by_pool)]

    def amend(self, census: Census) -> Census:
        if not self._is_on:
            return census
        if error := self._calls.own_error:
            raise gaps.unknown_layout(error) from error
        if not (found := [*self._backups.overwritten(), *self._check_budgets()]):
            return census
        pools = [
            replace(pool, reported=[*pool.reported, *(v for v in found if v.pool == pool.name)])
            for pool in census.pools
        ]
        return replace(census, pools=pools)

    def _check_budgets(self) -> Iterator[Violation]:
        """SGLang declines reads, writes or pins while a total is high, so a drift ends them all."""
        pipeline = self._pipeline
        if pipeline is None:
            asked = sum(len(entry[1]) for entry in self._cache.ongoing_prefetch.values())
        else:
            asked = staging.occupied_tokens(pipeline, holds.live_prefetches(self._cache))
        totals = [(self._controller, "prefetch_tokens_occupied", "prefetches ask for", asked)]
        if pipeline is not None:
            totals += [(pipeline, *each) for each in staging.totals(pipeline)]
        for keeper, name, whose, expected in totals:
            if (counted := getattr(keeper, name)) != expected:
                message = f"{name} is {counted:,}, but {whose} {expected:,} tokens"
                yield Violation("counter", "host-kv", (), message)
        if pipeline is not None and (stale := staging.stale_marks(pipeline)):
            node = self.stepper.reader.tree.name_of(stale[0])
            message = f"tree node {node} is marked as being written, but no write of it is left"
            note = "SGLang will not write it again, and is not idle while it has the mark"
            yield Violation("leak", "host-kv", (), message, note)

    def _ingest(self, real: Function, *arguments: Any) -> Any:
        stepper = self.stepper
        failures = [message for message in stepper.inbox if isinstance(message, Fail)]
        for failure in (failure for failure in failures if failure.is_stores):
            stepper.inbox.remove(failure)
            device.current().lanes.failures.append(failure)
            variant = (f"next {failure.call} fails",)
            stepper.emit(Visit("transfer", (), real, variant=variant, injected=True), partial=True)
        return real(*arguments)

    def _poll(self, real: Function, cache: Any, *arguments: Any, **keywords: Any) -> Any:
        """Here SGLang takes a lookup's answer, draws host slots, and queues the read."""
        if not self._is_on:
            return real(cache, *arguments, **keywords)
        asking = [job for job in holds.live_prefetches(cache) if job.host_indices is None]
        result = real(cache, *arguments, **keywords)
        names = self.stepper.frontend.request_names
        if begun := [names[job.request_id] for job in asking if job.host_indices is not None]:
            self.stepper.emit(Visit("transfer", tuple(begun), real, variant=("store read",)))
        return result

    def _check_progress(self, real: Function, cache: Any, *arguments: Any, **keywords: Any) -> Any:
        """Admission asks whether a request may stop waiting, and if so ends its prefetch."""
        if not self._is_on:
            return real(cache, *arguments, **keywords)
        stepper, before = self.stepper, holds.live_prefetches(cache)
        visit = Visit("transfer", (), real, variant=("prefetch ended",))
        result = stepper.call(visit, cache, *arguments, **keywords)
        after = holds.live_prefetches(cache)
        ended = [job for job in before if job not in after]
        stepper.reach({"store-hit": any(cache.prefetch_loaded_tokens_by_reqid.values())})
        for job in ended:
            is_reading = any(thread.item is job for thread in self._calls.filling)
            stepper.reach({"prefetch-cut-short": is_reading})
        if ended and stepper.pending_refusal is None:
            visit.requests = tuple(stepper.frontend.request_names[job.request_id] for job in ended)
            stepper.emit(visit, partial=True)
        return result

    def _terminate(self, real: Function, controller: Any, job: Any) -> Any:
        """Without acknowledgements, the scheduler sees a read's end in the job's own fields."""
        if not holds.is_acknowledged(controller) and (read := self._calls.last_read.get(job)):
            read.query()
        return real(controller, job)

    def _abort(self, real: Function, scheduler: Any, message: Any) -> Any:
        if self._is_on:
            self.stepper.reach({"abort-in-backup": self._backups.pending()})
            for job in holds.live_prefetches(self._cache):
                if message.abort_all or job.request_id == message.rid:
                    is_reading = job.host_indices is not None
                    self.stepper.reached.add("abort-in-read" if is_reading else "abort-in-lookup")
        return real(scheduler, message)

    stations = (
        Hook(_ingest, places.INGEST),
        Hook(_abort, places.ABORT),
        Hook(_poll, (f"{_TREES[0]}.check_hicache_events",), required=False),
        Hook(_poll, (f"{_TREES[1]}.check_hicache_events",), required=False),
        Hook(_check_progress, (f"{_TREES[0]}.check_prefetch_progress",), required=False),
        Hook(_check_progress, (f"{_TREES[1]}.check_prefetch_progress",), required=False),
        Hook(_terminate, (f"{_CONTROLLER}:HiCacheController.terminate_prefetch",), required=False),
    )


FEATURE = Store

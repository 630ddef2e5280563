"""The stations of two servers: each pass of a scheduler over one of its queues.

No census holds inside a pass, since a request's slots, its lock and its metadata entry change
hands at different lines. So a pass is one step, for the requests that have left its queue.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, cast

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import record_of
from slotsim.backend.sglang.clock import CLOCK
from slotsim.backend.sglang.device.streams import wait_for_results
from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.features.disaggregation.arrivals import Arrivals
from slotsim.backend.sglang.features.disaggregation.offload import Offload
from slotsim.backend.sglang.features.disaggregation.queues import Queues
from slotsim.backend.sglang.features.disaggregation.wire import Wire
from slotsim.backend.sglang.source import Function, Hook
from slotsim.backend.sglang.stations import places
from slotsim.backend.sglang.stations.handovers import has_finished
from slotsim.backend.sglang.stations.stepper import Stepper, Visit
from slotsim.invariants.violation import Violation
from slotsim.scenarios.events import Fail, Side
from slotsim.scenarios.scenario import Station
from slotsim.scenarios.settings import Sim

_PREFILL = "managers.scheduler:Scheduler"
_PREALLOC = "disaggregation.decode:DecodePreallocQueue"
_TRANSFER = "disaggregation.decode:DecodeTransferQueue"
_OFFLOAD = "disaggregation.decode_kvcache_offload_manager:DecodeKVCacheOffloadManager"
_RESULTS = "managers.scheduler_components.batch_result_processor:SchedulerBatchResultProcessor"


def _hook(around: Function, owner: str, *names: str) -> Hook:
    return Hook(around, tuple(f"{owner}.{name}" for name in names), required=False)


class Passes(Feature):
    side: Side | None = None
    """None on a server that is alone, where only `_ingest` and `_abort` are ever called."""
    wire: Wire
    queues: Queues
    arrivals: Arrivals
    offload: Offload | None = None

    def __init__(self, stepper: Stepper, sim: Sim) -> None:
        super().__init__(stepper, sim)
        self.moving: Sequence[Any] = ()
        """Decode's records that have left one queue, and are yet to be put in the next."""
        self._sent: dict[str, None] = {}
        self._idle_since_ms = math.inf

    def at_idle(self, on_idle: Function) -> bool:
        self._idle_since_ms = CLOCK.now_ms
        return False

    def _make_up_for_sleep(self) -> None:
        """Decode polls at every so many turns, and a real one takes turns all the time."""
        scheduler, slept_ms = self.stepper.scheduler, CLOCK.now_ms - self._idle_since_ms
        self._idle_since_ms = math.inf
        if self.side == "decode" and slept_ms >= getattr(scheduler, "polling_interval", math.inf):
            scheduler.polling_count = scheduler.polling_interval - 1

    def _ingest(self, real: Function, *arguments: Any) -> Any:
        stepper = self.stepper
        if self.side is not None:
            self.wire.router.see_turn()
            self._make_up_for_sleep()
        for failure in [each for each in stepper.inbox if isinstance(each, Fail)]:
            if not failure.is_stores:
                stepper.inbox.remove(failure)
                self.wire.lanes.failures.append(failure)
                visit = Visit(
                    "transfer", (), real, variant=(f"next {failure.call} fails",), injected=True
                )
                stepper.emit(visit, partial=True)
        return real(*arguments)

    def _abort(self, real: Function, scheduler: Any, message: Any) -> Any:
        if self.side is not None:
            stepper, arrivals = self.stepper, self.wire.ends["decode"].arrivals
            names = stepper.frontend.live if message.abort_all else stepper.names([message])
            is_in_write = any(map(arrivals.has_one_for, map(self.wire.router.original, names)))
            stepper.reach({f"abort-in-write-{self.side}": is_in_write})
        return real(scheduler, message)

    def _prefill_results(self, real: Function, scheduler: Any, batch: Any, result: Any) -> None:
        wait_for_results(result)
        stepper = self.stepper
        visit = Visit("prefill", stepper.names(batch.reqs), real, whole=False, variant=("results",))
        stepper.reach({"optimistic-prefill": any(each.pending_bootstrap for each in batch.reqs)})
        stepper.call(visit, scheduler, batch, result)
        stepper.emit(visit, partial=True)

    def _send(
        self, real: Function, scheduler: Any, request: Any, *given: Any, **keywords: Any
    ) -> Any:
        result = real(scheduler, request, *given, **keywords)
        self._sent[self.stepper.names([request])[0]] = None
        return result

    def _requeue(self, real: Function, scheduler: Any, request: Any) -> None:
        stepper = self.stepper
        visit = Visit("retract", stepper.names([request]), real, variant=("optimistic",))
        stepper.reached.add("optimistic-requeue")
        stepper.call(visit, scheduler, request)
        stepper.emit(visit)

    def _poll_sends(self, real: Function, *arguments: Any, **keywords: Any) -> Any:
        """It ends each turn, so a client that waits for `transfer` acts as the write begins."""
        visit = Visit("transfer", (), real, whole=False, variant=("write",))
        result = self.stepper.call(visit, *arguments, **keywords)
        if self._sent:
            visit.requests, self._sent = tuple(self._sent), {}
            self.stepper.emit(visit)
        return result

    def _pass(
        self, place: str, station: Station, real: Function, given: Sequence[Any], keywords: Any
    ) -> tuple[Any, Visit, list[Any]]:
        """Run it, and give its result, its visit and the requests that have left the queue."""
        before = self.queues.requests(place)
        visit = Visit(station, self.stepper.names(before), real)
        result = self.stepper.call(visit, *given, **keywords)
        after = self.queues.requests(place) if before else ()
        left = [request for request in before if request not in after]
        visit.requests = self.stepper.names(left)
        return result, visit, left

    def _end_pass(self, visit: Visit, variants: dict[str, object]) -> None:
        visit.variant = tuple(name for name, came_about in variants.items() if came_about)
        if visit.requests:
            self.stepper.emit(visit, partial=True)

    def _preallocate(self, real: Function, *given: Any, **keywords: Any) -> Any:
        result, visit, left = self._pass("preallocation", "admit", real, given, keywords)
        placed = [record.req for record in result[0]]
        self.stepper.reach(
            {
                "preallocation": placed,
                "preallocation-waits": any(
                    record.waiting_for_input for record in self.queues.records("preallocation")
                ),
                "decode-prefix-hit": any(record_of(each).cache_protected_len for each in placed),
            }
        )
        queued = self.queues.requests("transfer") if placed else ()
        self.moving = [record for record in result[0] if record.req not in queued]
        self._end_pass(visit, {"preallocation": placed, "failed": len(left) > len(placed)})
        self.moving = ()
        return result

    def _receive(self, real: Function, *given: Any, **keywords: Any) -> Any:
        began_ms = CLOCK.elapsed_ms
        result, visit, left = self._pass("transfer", "transfer", real, given, keywords)
        held = self.queues.requests("deferred") if left else ()
        deferred = [request for request in left if request in held]
        for name in self.stepper.names(deferred):
            self.arrivals.see_deferred(name, began_ms)
        failed = [each for each in left if each.finished() and not has_finished(each)]
        received = len(left) > len(failed)
        self.stepper.reach({"transfer-received": received, "release-deferred": deferred})
        self._end_pass(visit, {"received": received, "failed": failed, "deferred": deferred})
        return result

    def _release_deferred(self, real: Function, *given: Any, **keywords: Any) -> Any:
        result, visit, _ = self._pass("deferred", "abort", real, given, keywords)
        is_held_up = self.wire.has_messages_for("prefill")
        see_released = functools.partial(self.arrivals.see_released, is_abort_on_its_way=is_held_up)
        timed_out = list(filter(see_released, visit.requests))
        if timed_out:
            self.stepper.reached.add("timeout-release")
            self.wire.stir()
        for name in timed_out:
            if not self.wire.router.causes.explain_full_hold(name, self.arrivals.hold_ms):
                message = f"request {name} kept its slots until their hold ran out"
                note = "its writes had all ended well, so prefill should have said so"
                self.stepper.reader.reported.append(
                    Violation("hoard", "kv", (), message, note, (name,))
                )
        self._end_pass(visit, {"deferred": True, "timeout": timed_out})
        return result

    def _resume(self, real: Function, *given: Any, **keywords: Any) -> Any:
        result, visit, left = self._pass("retracted", "admit", real, given, keywords)
        self.stepper.reach({"retraction-restored": left})
        self._end_pass(visit, {"restored": True})
        return result

    def _first_results(self, real: Function, processor: Any, batch: Any) -> None:
        """Decode's part of a prefill: it takes the first token, and may be done with that."""
        names = self.stepper.names(batch.reqs)
        visit = Visit("decode", names, real, whole=False, variant=("first token",))
        self.stepper.call(visit, processor, batch)
        self.stepper.emit(visit, partial=True)

    def _poll_offloads(self, real: Function, manager: Any) -> None:
        offload, visit = (
            cast("Offload", self.offload),
            Visit("transfer", (), real, variant=("offload",)),
        )
        before, visit.requests = (
            offload.state(),
            tuple(dict.fromkeys(self.stepper.names(offload.requests()))),
        )
        self.stepper.call(visit, manager)
        if offload.state() != before:
            self.stepper.emit(visit, partial=True)

    def _to_store(self, real: Function, manager: Any, *given: Any) -> Any:
        cast("Offload", self.offload).check(*given[:3])
        return real(manager, *given)

    stations = (
        _hook(_poll_offloads, _OFFLOAD, "check_offload_progress"),
        _hook(_to_store, _OFFLOAD, "_trigger_backup"),
        Hook(_ingest, places.INGEST),
        Hook(_abort, places.ABORT),
        _hook(_prefill_results, _PREFILL, "process_batch_result_disagg_prefill"),
        _hook(_send, _PREFILL, "_send_kv", "send_kv_chunk"),
        _hook(_requeue, _PREFILL, "optimistic_release_and_requeue"),
        _hook(
            _poll_sends,
            _PREFILL,
            "process_disagg_prefill_transfer_queue",
            "process_disagg_prefill_inflight_queue",
        ),
        _hook(_preallocate, _PREALLOC, "move_preallocated", "pop_preallocated"),
        _hook(_resume, _PREALLOC, "move_resumed", "resume_retracted_reqs"),
        _hook(_receive, _TRANSFER, "move_transferred_with_outcomes", "pop_transferred"),
        _hook(_release_deferred, _TRANSFER, "resolve_deferred_releases"),
        _hook(_first_results, _RESULTS, "process_batch_result_prebuilt"),
    )


@functools.cache
def require_passes() -> None:
    """One server runs without them. With two, a pass that is lost would give steps in its midst."""
    for hook in Passes.stations:
        if not source.locate(*hook.places) and source.lost_name(*hook.places):
            raise source.not_found(*hook.places)

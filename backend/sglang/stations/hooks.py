"""Where the stations are in each release of SGLang, and the wrapping that reaches them."""

import functools
from collections.abc import Sequence
from typing import Any

from slotsim.backend.sglang import source
from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.source import Function, Hook
from slotsim.backend.sglang.stations import admission, batches, handovers, injections, loop
from slotsim.backend.sglang.stations.stepper import Stepper

_SCHEDULER = "managers.scheduler:Scheduler"
_BATCH = "managers.schedule_batch:ScheduleBatch"
_PARTS = "managers.scheduler_components"
_RESULTS = f"{_PARTS}.batch_result_processor:SchedulerBatchResultProcessor"
_TREE = "mem_cache.unified_radix_cache:UnifiedRadixCache"

ENQUEUE = (f"{_SCHEDULER}._add_request_to_queue",)
FORWARD = (f"{_SCHEDULER}.run_batch",)
DONATE = ("mem_cache.common:checkpoint_kv_cache", "mem_cache.common:maybe_cache_unfinished_req")
RELEASE = ("mem_cache.common:release_kv_cache",)
INSERT = (f"{_TREE}.insert",)
_ADMIT = (
    f"{_PARTS}.prefill_admission:PrefillAdder.add_one_req",
    "managers.schedule_policy:PrefillAdder.add_one_req",
)
_RETRACT = (
    f"{_PARTS}.request_retirer:RequestRetirer.retract",
    "managers.schedule_batch:release_req",
)

_CORE = (
    Hook(loop.receive, (f"{_PARTS}.request_receiver:SchedulerRequestReceiver.recv_requests",)),
    Hook(loop.ingest, (f"{_SCHEDULER}.process_input_requests",)),
    Hook(loop.enqueue, ENQUEUE),
    Hook(admission.plan_prefill, (f"{_SCHEDULER}._get_new_batch_prefill_raw",)),
    Hook(admission.match, ("managers.scheduler:Req.init_next_round_input",)),
    Hook(admission.admit, _ADMIT),
    Hook(admission.give_back, (f"{_SCHEDULER}._drop_unadmitted_match",), required=False),
    Hook(batches.allocate_prefill, (f"{_BATCH}.prepare_for_extend",)),
    Hook(batches.plan_decode, (f"{_SCHEDULER}.update_running_batch",)),
    Hook(injections.check_decode_memory, (f"{_BATCH}.check_decode_mem",)),
    Hook(batches.allocate_decode, (f"{_BATCH}.prepare_for_decode",)),
    Hook(batches.forward, FORWARD),
    Hook(batches.results, (f"{_RESULTS}.process_batch_result_prefill",)),
    Hook(batches.results, (f"{_RESULTS}.process_batch_result_decode",)),
    Hook(handovers.donate, DONATE),
    Hook(handovers.release, RELEASE),
    Hook(handovers.insert, INSERT),
    Hook(handovers.insert, ("mem_cache.radix_cache:RadixCache.insert",), required=False),
    Hook(handovers.evict, (f"{_TREE}._evict", f"{_TREE}.evict")),
    Hook(handovers.evict, ("mem_cache.radix_cache:RadixCache.evict",), required=False),
    Hook(handovers.retract, _RETRACT),
    Hook(loop.abort, (f"{_SCHEDULER}.abort_request",)),
    Hook(loop.pause, (f"{_SCHEDULER}.pause_generation",)),
    Hook(loop.flush, (f"{_SCHEDULER}.flush_cache",)),
    Hook(loop.idle, (f"{_SCHEDULER}.on_idle",)),
)


class Running:
    """SGLang keeps its configuration in globals, so a process runs one engine at a time."""

    stepper: Stepper | None = None


def install(features: Sequence[type[Feature]]) -> None:
    owned = [(kind, hook) for kind in features for hook in kind.stations]
    for owner, hook in [*((None, hook) for hook in _CORE), *owned]:
        around = functools.partial(_dispatch, owner, hook.around)
        source.wrap(*hook.places, around=around, required=hook.required)


def _dispatch(
    owner: type[Feature] | None, around: Function, real: Function, /, *given: Any, **keywords: Any
) -> Any:
    stepper = Running.stepper
    if stepper is None:
        return real(*given, **keywords)
    return around(stepper.features[owner] if owner else stepper, real, *given, **keywords)

"""Where the stations are in each release of SGLang, and the wrapping that reaches them."""

import functools
from typing import Any

from slotsim.backend.sglang import source
from slotsim.backend.sglang.stations import admission, batches, handovers, injections, loop
from slotsim.backend.sglang.stations.stepper import Stepper

_SCHEDULER = "managers.scheduler:Scheduler"
_BATCH = "managers.schedule_batch:ScheduleBatch"
_PARTS = "managers.scheduler_components"
_RESULTS = f"{_PARTS}.batch_result_processor:SchedulerBatchResultProcessor"
_WINDOWS = "mem_cache.allocator.swa:SWATokenToKVPoolAllocator"
_TREE = "mem_cache.unified_radix_cache:UnifiedRadixCache"

_REQUIRED: list[tuple[source.Function, *tuple[str, ...]]] = [
    (loop.receive, f"{_PARTS}.request_receiver:SchedulerRequestReceiver.recv_requests"),
    (loop.ingest, f"{_SCHEDULER}.process_input_requests"),
    (loop.enqueue, f"{_SCHEDULER}._add_request_to_queue"),
    (admission.plan_prefill, f"{_SCHEDULER}._get_new_batch_prefill_raw"),
    (admission.match, "managers.scheduler:Req.init_next_round_input"),
    (
        admission.admit,
        f"{_PARTS}.prefill_admission:PrefillAdder.add_one_req",
        "managers.schedule_policy:PrefillAdder.add_one_req",
    ),
    (batches.allocate_prefill, f"{_BATCH}.prepare_for_extend"),
    (batches.plan_decode, f"{_SCHEDULER}.update_running_batch"),
    (injections.check_decode_memory, f"{_BATCH}.check_decode_mem"),
    (batches.allocate_decode, f"{_BATCH}.prepare_for_decode"),
    (batches.forward, f"{_SCHEDULER}.run_batch"),
    (batches.results, f"{_RESULTS}.process_batch_result_prefill"),
    (batches.results, f"{_RESULTS}.process_batch_result_decode"),
    (
        handovers.donate,
        "mem_cache.common:checkpoint_kv_cache",
        "mem_cache.common:maybe_cache_unfinished_req",
    ),
    (handovers.release, "mem_cache.common:release_kv_cache"),
    (handovers.insert, f"{_TREE}.insert"),
    (handovers.evict, f"{_TREE}._evict", f"{_TREE}.evict"),
    (
        handovers.retract,
        f"{_PARTS}.request_retirer:RequestRetirer.retract",
        "managers.schedule_batch:release_req",
    ),
    (loop.abort, f"{_SCHEDULER}.abort_request"),
    (loop.pause, f"{_SCHEDULER}.pause_generation"),
    (loop.close, "session.session_controller:SessionController._close"),
    (loop.flush, f"{_SCHEDULER}.flush_cache"),
    (loop.idle, f"{_SCHEDULER}.on_idle"),
]
"""A hook, then the places that its function has had, newest first."""

_OPTIONAL: list[tuple[source.Function, str]] = [
    (admission.give_back, f"{_SCHEDULER}._drop_unadmitted_match"),
    (handovers.insert, "mem_cache.radix_cache:RadixCache.insert"),
    (handovers.evict, "mem_cache.radix_cache:RadixCache.evict"),
    (batches.free_window, f"{_WINDOWS}.free_swa"),
    (batches.free_window, f"{_WINDOWS}.free_swa_segment"),
    (handovers.map_window, f"{_WINDOWS}.set_full_to_swa_mapping"),
]


class Running:
    """SGLang keeps its configuration in globals, so a process runs one engine at a time."""

    stepper: Stepper | None = None


def install() -> None:
    for hook, *places in _REQUIRED:
        source.wrap(*places, around=functools.partial(_dispatch, hook))
    for hook, place in _OPTIONAL:
        source.wrap(place, around=functools.partial(_dispatch, hook), required=False)


def _dispatch(
    hook: source.Function, real: source.Function, /, *arguments: Any, **keywords: Any
) -> Any:
    if Running.stepper is None:
        return real(*arguments, **keywords)
    return hook(Running.stepper, real, *arguments, **keywords)

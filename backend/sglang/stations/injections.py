"""Injected events, made only through SGLang's own code and where it could do the same itself."""

from typing import Any, cast

from slotsim.backend.protocol import Skipped
from slotsim.backend.renames.outline import name_of
from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import component_of, record_of
from slotsim.backend.sglang.census.pools.base import TreePool
from slotsim.backend.sglang.stations import places
from slotsim.backend.sglang.stations.stepper import Stepper, Visit
from slotsim.scenarios import events


def inject(stepper: Stepper, message: events.Injection) -> None:
    match message:
        case events.Refuse():
            stepper.refusals.add(message.id)
        case events.Evict() if message.is_on_host:
            _evict_host(stepper, message)
        case events.Evict():
            _evict(stepper, message)
        case events.Retract():
            _retract(stepper, message)
        case events.Drop():
            stepper.pause(Skipped(message, "SGLang cannot drop its tree"))


def _evict(stepper: Stepper, message: events.Evict) -> None:
    params = source.find("mem_cache.base_prefix_cache:EvictParams")()
    stepper.reader.pools[message.pool].ask_to_evict(params, message.count)
    visit = Visit(
        "evict", (), stepper.scheduler.tree_cache.evict, variant=(message.pool,), injected=True
    )
    stepper.call(visit, params)
    stepper.emit(visit)


def _evict_host(stepper: Stepper, message: events.Evict) -> None:
    """As another request's write or prefetch would. 0.5.18's plain tree has no components."""
    cache, pool = stepper.reader.tree.cache, cast("TreePool", stepper.reader.pools[message.pool])
    keys = getattr(cache, "tree_components", ())
    components = [key for key in keys if component_of(key) == pool.component]
    visit = Visit("evict", (), cache.evict_host, variant=(message.pool,), injected=True)
    stepper.call(visit, message.count, *components[:1])
    stepper.emit(visit)


def _retract(stepper: Stepper, message: events.Retract) -> None:
    running = [
        request
        for request in stepper.requests.values()
        if record_of(request).req_pool_idx is not None and not request.finished()
    ]
    has_others = sum(bool(request.output_ids) for request in running) > 1
    needed = places.CHECK_DECODE if has_others else places.PAUSE
    if stepper.frontend.paused or not running:
        stepper.pause(Skipped(message, "no request is running"))
    elif not source.locate(*needed):
        stepper.pause(Skipped(message, f"slotsim cannot find {name_of(needed[0])}"))
    elif has_others:
        stepper.retractions.append(message)
    else:
        # Memory pressure never retracts the last running request, but a pause does.
        io, scheduler = source.module("managers.io_struct"), stepper.scheduler
        visit = Visit("retract", (), scheduler.pause_generation, whole=False, injected=True)
        stepper.call(visit, io.PauseGenerationReqInput(mode="retract"))
        scheduler.continue_generation(io.ContinueGenerationReqInput(torch_empty_cache=False))


def check_decode_memory(
    stepper: Stepper, real: source.Function, batch: Any, *arguments: Any, **keywords: Any
) -> Any:
    """Answer once that the next decode does not fit, and SGLang picks a request to retract."""
    fits = real(batch, *arguments, **keywords)
    planning = stepper.visits[-1] if stepper.visits else None
    if not stepper.retractions or not planning or planning.station != "decode" or planning.injected:
        return fits
    message = stepper.retractions.pop()
    if len(batch.reqs) < 2:
        stepper.pause(Skipped(message, "the other requests had ended"))
        return fits
    planning.injected = bool(fits)
    return False

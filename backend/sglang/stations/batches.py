"""A batch: its allocation, its forward and its results."""

import functools
from typing import Any

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import refuse_unknown_slots
from slotsim.backend.sglang.device.streams import wait_for_results
from slotsim.backend.sglang.source import Function
from slotsim.backend.sglang.stations import places
from slotsim.backend.sglang.stations.admission import end_refusal
from slotsim.backend.sglang.stations.stepper import Stepper, Visit
from slotsim.scenarios.scenario import Station


def allocate_prefill(stepper: Stepper, real: Function, batch: Any) -> None:
    end_refusal(stepper)
    stepper.call(Visit("prefill", stepper.names(batch.reqs), real, whole=False), batch)
    for request in batch.reqs:
        refuse_unknown_slots(request, stepper.reader.slot_fields)


def plan_decode(stepper: Stepper, real: Function, scheduler: Any, batch: Any) -> Any:
    running = stepper.names(request for request in batch.reqs if not request.finished())
    return stepper.call(Visit("decode", running, real, whole=False), scheduler, batch)


def allocate_decode(stepper: Stepper, real: Function, batch: Any) -> None:
    stepper.call(Visit("decode", stepper.names(batch.reqs), real), batch)


def forward(stepper: Stepper, real: Function, scheduler: Any, batch: Any, **keywords: Any) -> Any:
    """The step covers the batch's allocation too, which is where it can lose a slot."""
    names, prefills = stepper.names(batch.reqs), batch.forward_mode.is_extend()
    decoding = stepper.names(batch.decoding_reqs or ()) if prefills else names
    if prefills:
        stepper.reach({"chunked-prefill": batch.chunked_req, "mixed-chunk": decoding})
    visit = Visit("prefill" if prefills else "decode", names, real)
    result = stepper.call(visit, scheduler, batch, **keywords)
    stepper.admitted.clear()
    if prefills:
        prefilling = tuple(name for name in names if name not in decoding)
        visit = Visit("prefill", prefilling, _allocator(places.ALLOCATE_PREFILL) or real)
        stepper.emit(visit)
    if decoding:
        visit = Visit("decode", decoding, _allocator(places.ALLOCATE_DECODE) or real)
        stepper.emit(visit)
    return result


@functools.cache
def _allocator(its_places: tuple[str, ...]) -> Function | None:
    found = source.locate(*its_places)
    return getattr(*found) if found else None


def results(stepper: Stepper, real: Function, processor: Any, batch: Any, result: Any) -> None:
    wait_for_results(result)
    names = stepper.names(batch.reqs)
    station: Station = "prefill" if batch.forward_mode.is_extend() else "decode"
    visit = Visit(station, names, real, whole=False, variant=("results",))
    stepper.call(visit, processor, batch, result)
    for name, request in zip(names, batch.reqs, strict=True):
        if request.finished() and request not in stepper.queued_elsewhere():
            stepper.requests.pop(name, None)
    stepper.emit(visit, partial=True)

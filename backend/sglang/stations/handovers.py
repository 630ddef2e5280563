"""Where slots change hands: donation, release, eviction and retraction."""

from typing import Any

from slotsim.backend.sglang import source
from slotsim.backend.sglang.source import Function
from slotsim.backend.sglang.stations.stepper import Stepper, Visit


def donate(
    stepper: Stepper, real: Function, request: Any, *arguments: Any, **keywords: Any
) -> None:
    visit = Visit("donate", stepper.names([request]), real, variant=("running",))
    stepper.call(visit, request, *arguments, **keywords)
    stepper.emit(visit)


def release(
    stepper: Stepper, real: Function, request: Any, *arguments: Any, **keywords: Any
) -> None:
    names = stepper.names([request])
    if has_finished(request):
        visit = Visit("donate", names, real, variant=("finished",))
    else:
        visit = Visit("abort", names, real, variant=("running",))
        stepper.reach({"abort-running": request.finished()})
    stepper.call(visit, request, *arguments, **keywords)
    stepper.emit(visit)


def has_finished(request: Any) -> bool:
    """It has come to its own end, so its release is a donation."""
    return bool(request.finished()) and not source.is_a(request.finished_reason, "FINISH_ABORT")


def insert(stepper: Stepper, real: Function, cache: Any, params: Any) -> Any:
    result = real(cache, params)
    if cache is not stepper.reader.tree.cache:
        return result  # A scheduling policy keeps a scratch tree of the waiting prompts.
    stepper.reader.tree.note_insert(params, result)
    if stepper.visits and (visit := stepper.visits[-1]).station == "donate":
        stepper.reached.add(f"donation-{visit.variant[0]}")
        stepper.reach({"donation-duplicate-pages": result.prefix_len > params.prev_prefix_len})
    return result


def evict(stepper: Stepper, real: Function, *arguments: Any, **keywords: Any) -> Any:
    if stepper.visits and stepper.visits[-1].function is real:
        return real(*arguments, **keywords)
    stepper.reader.tree.note_eviction()
    visit = Visit("evict", (), real)
    result = stepper.call(visit, *arguments, **keywords)
    pools = stepper.reader.pools.values()
    for pool in pools:
        stepper.reach(pool.eviction_situations(result))
    visit.variant = tuple(pool.name for pool in pools if pool.evicted(result))
    if visit.variant:
        stepper.emit(visit)
    return result


def retract(stepper: Stepper, real: Function, *arguments: Any, **keywords: Any) -> Any:
    request = keywords.get("req") or arguments[-1]
    visit = Visit("retract", stepper.names([request]), real)
    preempting = bool(stepper.visits) and stepper.visits[-1].station == "admit"
    stepper.reached.add("preemption" if preempting else "retraction")
    result = stepper.call(visit, *arguments, **keywords)
    stepper.emit(visit)
    return result

"""Where slots change hands: donation, release, eviction and retraction."""

from typing import Any

from slotsim.backend.sglang import source
from slotsim.backend.sglang.source import Function
from slotsim.backend.sglang.stations.stepper import Stepper, Visit
from slotsim.invariants.step import Variant


def donate(
    stepper: Stepper, real: Function, request: Any, *arguments: Any, **keywords: Any
) -> None:
    visit = Visit("donate", stepper.names([request]), real, variant=("running",))
    _reach_empty_pool(stepper)
    stepper.call(visit, request, *arguments, **keywords)
    stepper.emit(visit)


def release(
    stepper: Stepper, real: Function, request: Any, *arguments: Any, **keywords: Any
) -> None:
    names = stepper.names([request])
    if request.finished() and not source.is_a(request.finished_reason, "FINISH_ABORT"):
        visit = Visit("donate", names, real, variant=("finished",))
        overshot = len(request.output_ids) > (request.finished_len or len(request.output_ids))
        stepper.reach({"speculative-overshoot": overshot})
        _reach_empty_pool(stepper)
    else:
        visit = Visit("abort", names, real, variant=("running",))
        stepper.reach({"abort-running": request.finished()})
    stepper.call(visit, request, *arguments, **keywords)
    stepper.emit(visit)


def _reach_empty_pool(stepper: Stepper) -> None:
    states = stepper.reader.pools.get("mamba")
    if states is not None and not states.allocator.available_size():
        stepper.reached.add("donation-empty-pool")


def insert(stepper: Stepper, real: Function, cache: Any, params: Any) -> Any:
    result = real(cache, params)
    if cache is not stepper.reader.tree.cache:
        return result  # A scheduling policy keeps a scratch tree of the waiting prompts.
    stepper.reader.tree.note_insert(params, result)
    if stepper.visits and (visit := stepper.visits[-1]).station == "donate":
        refused = params.mamba_value is not None and result.mamba_exist
        duplicates = result.prefix_len > params.prev_prefix_len
        stepper.reached.add(f"donation-{visit.variant[0]}")
        stepper.reach({"donation-refused": refused, "donation-duplicate-pages": duplicates})
        if refused and "refused" not in visit.variant:
            visit.variant += ("refused",)
    return result


def map_window(stepper: Stepper, real: Function, *arguments: Any) -> Any:
    stepper.reach({"window-remap": stepper.inside("donate")})
    return real(*arguments)


def evict(stepper: Stepper, real: Function, *arguments: Any, **keywords: Any) -> Any:
    if stepper.visits and stepper.visits[-1].function is real:
        return real(*arguments, **keywords)
    stepper.reader.tree.note_eviction()
    visit = Visit("evict", (), real)
    result = stepper.call(visit, *arguments, **keywords)
    windows = getattr(result, "window_num_tokens_evicted", None)
    counts: dict[Variant, int] = {
        "kv": result.num_tokens_evicted,
        "mamba": result.mamba_num_evicted,
        "swa": result.swa_num_tokens_evicted if windows is None else sum(windows.values()),
    }
    stepper.reach({f"eviction-{pool}": count for pool, count in counts.items()})
    stepper.reach({"stateless-inner-node": counts["mamba"] and not counts["kv"]})
    visit.variant = tuple(pool for pool, count in counts.items() if count)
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

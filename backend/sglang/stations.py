"""The hooks: what each of SGLang's functions means as a station, and what it reached.

Each takes the run's stepper and the real function, then that function's own arguments.
"""

from typing import Any

from slotsim.backend.protocol import Await, Skipped, Turn
from slotsim.backend.sglang import injections, source
from slotsim.backend.sglang.census.holders import record_of, session_slots
from slotsim.backend.sglang.clock import CLOCK
from slotsim.backend.sglang.source import Function
from slotsim.backend.sglang.stepper import Stepper, Visit
from slotsim.scenarios import events

_REAPER_SECONDS = 1.5
"""SGLang looks for sessions whose close it put off about once a second."""


def receive(stepper: Stepper, real: Function, *arguments: Any, **keywords: Any) -> Any:
    """The top of the loop."""
    if not stepper.stepped_this_turn or stepper.frontend.has_outputs():
        stepper.emit(Visit("idle", (), real))
    stepper.pause(Turn())
    stepper.stepped_this_turn = False
    messages, stepper.inbox = stepper.inbox, []
    for message in messages:
        if isinstance(message, events.Injection):
            stepper.inbox.append(message)
        elif reason := stepper.frontend.send(message):
            stepper.pause(Skipped(message, reason))
    return real(*arguments, **keywords)


def ingest(stepper: Stepper, real: Function, *arguments: Any) -> None:
    stepper.call(Visit("admit", (), real, whole=False), *arguments)
    messages, stepper.inbox = stepper.inbox, []
    for message in messages:
        if isinstance(message, events.Injection):
            injections.inject(stepper, message)


def enqueue(stepper: Stepper, real: Function, scheduler: Any, request: Any, **keywords: Any) -> Any:
    (name,) = stepper.names([request])
    if name not in stepper.requests and request.session is not None:
        stepper.frontend.contexts[name] = tuple(request.origin_input_ids)
    stepper.requests[name] = request
    return real(scheduler, request, **keywords)


def plan_prefill(stepper: Stepper, real: Function, *arguments: Any, **keywords: Any) -> Any:
    plan = stepper.call(Visit("admit", (), real, whole=False), *arguments, **keywords)
    _end_refusal(stepper)
    return plan


def match(stepper: Stepper, real: Function, request: Any, *arguments: Any, **keywords: Any) -> Any:
    visit = Visit("admit", stepper.names([request]), real)
    return stepper.call(visit, request, *arguments, **keywords)


def admit(stepper: Stepper, real: Function, adder: Any, request: Any, **keywords: Any) -> Any:
    visit = Visit("admit", stepper.names([request]), real)
    name, record = visit.requests[0], record_of(request)
    drew_slot, in_session = record.mamba_cow_src_index is not None, record.req_pool_idx is not None
    injected = name in stepper.refusals
    if injected:
        # The verdict of a used-up prefill budget. Unlike NO_TOKEN, it lets the next pass try again.
        stepper.refusals.remove(name)
        verdict = type(adder.budget_state()).OTHER
    else:
        verdict = stepper.call(visit, adder, request, **keywords)
    if adder.can_run_list and adder.can_run_list[-1] is request:
        stepper.admitted.add(name)
        hit = record.cache_protected_len > 0
        _reach(stepper, {"prefix-hit": hit, "copy-on-write": drew_slot, "session-turn": in_session})
        stepper.emit(visit)
        return verdict
    _reach(
        stepper, {"refusal": True, "refusal-after-hit": drew_slot, "refusal-in-session": in_session}
    )
    # The caller gives the slot back, so the step ends only when it has.
    caller = stepper.visits[-1].function
    stepper.pending_refusal = Visit("refuse", (name,), caller, True, "exit=budget", injected)
    return verdict


def give_back(stepper: Stepper, real: Function, scheduler: Any, request: Any) -> None:
    visit = stepper.pending_refusal or Visit("refuse", stepper.names([request]), real)
    visit.function, stepper.pending_refusal = real, visit
    stepper.call(visit, scheduler, request)
    _end_refusal(stepper)


def _end_refusal(stepper: Stepper) -> None:
    refusal, stepper.pending_refusal = stepper.pending_refusal, None
    if refusal is not None:
        stepper.emit(refusal)


def allocate_prefill(stepper: Stepper, real: Function, batch: Any) -> None:
    _end_refusal(stepper)
    stepper.call(Visit("prefill", stepper.names(batch.reqs), real, whole=False), batch)
    stepper.check_layout(batch.reqs)


def plan_decode(stepper: Stepper, real: Function, scheduler: Any, batch: Any) -> Any:
    running = stepper.names(request for request in batch.reqs if not request.finished())
    return stepper.call(Visit("decode", running, real, whole=False), scheduler, batch)


def allocate_decode(stepper: Stepper, real: Function, batch: Any) -> None:
    stepper.call(Visit("decode", stepper.names(batch.reqs), real), batch)


def forward(stepper: Stepper, real: Function, scheduler: Any, batch: Any, **keywords: Any) -> Any:
    """The step covers the batch's allocation too, which is where it can lose a slot."""
    names, prefills = stepper.names(batch.reqs), batch.forward_mode.is_extend()
    decoding = stepper.names(batch.decoding_reqs or ()) if prefills else names
    token_count = batch.extend_num_tokens if prefills else len(names)
    if prefills:
        _reach(stepper, {"chunked-prefill": batch.chunked_req, "mixed-chunk": decoding})
    elif batch.mamba_track_mask is not None:
        _reach_tracking(stepper, batch)
    visit = Visit("prefill" if prefills else "decode", names, real)
    result = stepper.call(visit, scheduler, batch, **keywords)
    stepper.admitted.clear()
    if prefills:
        prefilling = tuple(name for name in names if name not in decoding)
        visit = Visit("prefill", prefilling, type(batch).prepare_for_extend)
        stepper.emit(visit, forward_tokens=token_count)
    if decoding:
        visit = Visit("decode", decoding, type(batch).prepare_for_decode)
        stepper.emit(visit, forward_tokens=0 if prefills else token_count)
    return result


def _reach_tracking(stepper: Stepper, batch: Any) -> None:
    interval = stepper.scheduler.server_args.mamba_track_interval
    for request, length in zip(batch.reqs, batch.seq_lens_cpu.tolist(), strict=True):
        if length % interval == 0:
            starved = -1 in record_of(request).mamba_ping_pong_track_buffer.tolist()
            stepper.reached.add("track-no-spare-slot" if starved else "track-boundary")


def results(stepper: Stepper, real: Function, processor: Any, batch: Any, result: Any) -> None:
    stepper.pause(Await())
    names = stepper.names(batch.reqs)
    station = "prefill" if batch.forward_mode.is_extend() else "decode"
    visit = Visit(station, names, real, whole=False, detail="results")  # type: ignore[arg-type]
    stepper.call(visit, processor, batch, result)
    for name, request in zip(names, batch.reqs, strict=True):
        if request.finished():
            stepper.requests.pop(name, None)
    stepper.emit(visit, partial=True)


def donate(
    stepper: Stepper, real: Function, request: Any, *arguments: Any, **keywords: Any
) -> None:
    visit = Visit("donate", stepper.names([request]), real, detail="running")
    _reach_empty_pool(stepper)
    stepper.call(visit, request, *arguments, **keywords)
    stepper.emit(visit)


def release(
    stepper: Stepper, real: Function, request: Any, *arguments: Any, **keywords: Any
) -> None:
    names = stepper.names([request])
    if request.finished() and not source.is_a(request.finished_reason, "FINISH_ABORT"):
        visit = Visit("donate", names, real, detail="finished")
        overshot = len(request.output_ids) > (request.finished_len or len(request.output_ids))
        _reach(stepper, {"speculative-overshoot": overshot})
        _reach_empty_pool(stepper)
    else:
        visit = Visit("abort", names, real, detail="running")
        _reach(stepper, {"abort-running": request.finished()})
    stepper.call(visit, request, *arguments, **keywords)
    stepper.emit(visit)


def _reach_empty_pool(stepper: Stepper) -> None:
    for allocator in stepper.reader.allocators:
        if allocator.pool == "mamba" and not allocator.real.available_size():
            stepper.reached.add("donation-empty-pool")


def insert(stepper: Stepper, real: Function, cache: Any, params: Any) -> Any:
    result = real(cache, params)
    if cache is not stepper.reader.tree.cache:
        return result  # A scheduling policy keeps a scratch tree of the waiting prompts.
    stepper.reader.tree.note_insert(params, result)
    if stepper.visits and (visit := stepper.visits[-1]).station == "donate":
        refused = params.mamba_value is not None and result.mamba_exist
        duplicates = result.prefix_len > params.prev_prefix_len
        stepper.reached.add(f"donation-{visit.detail.partition(',')[0]}")
        _reach(stepper, {"donation-refused": refused, "donation-duplicate-pages": duplicates})
        if refused and "," not in visit.detail:
            visit.detail += ", refused"
    return result


def evict(stepper: Stepper, real: Function, *arguments: Any, **keywords: Any) -> Any:
    if stepper.visits and stepper.visits[-1].function is real:
        return real(*arguments, **keywords)
    stepper.reader.tree.note_eviction()
    visit = Visit("evict", (), real)
    result = stepper.call(visit, *arguments, **keywords)
    windows = getattr(result, "window_num_tokens_evicted", None)
    counts = {
        "kv": result.num_tokens_evicted,
        "mamba": result.mamba_num_evicted,
        "swa": result.swa_num_tokens_evicted if windows is None else sum(windows.values()),
    }
    _reach(stepper, {f"eviction-{pool}": count for pool, count in counts.items()})
    _reach(stepper, {"stateless-inner-node": counts["mamba"] and not counts["kv"]})
    visit.detail = ", ".join(pool for pool, count in counts.items() if count)
    if visit.detail:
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


def abort(stepper: Stepper, real: Function, scheduler: Any, message: Any) -> None:
    waiting = any(request.rid == message.rid for request in scheduler.waiting_queue)
    _reach(stepper, {"abort-waiting": waiting})
    visit = Visit("abort", stepper.names([message]), real, detail="waiting" if waiting else "asked")
    stepper.call(visit, scheduler, message)
    if waiting:
        stepper.requests.pop(visit.requests[0], None)
    stepper.emit(visit, partial=not waiting)


def pause(stepper: Stepper, real: Function, *arguments: Any) -> None:
    stepper.reached.add("pause")
    stepper.call(Visit("retract", (), real, whole=False), *arguments)


def close(stepper: Stepper, real: Function, controller: Any, session_id: str) -> None:
    held = session_id in session_slots(stepper.scheduler)
    visit = Visit("close", (), real)
    stepper.call(visit, controller, session_id)
    deferred = session_id in controller.sessions
    _reach(stepper, {"session-close": held and not deferred})
    visit.detail = "deferred" if deferred else ""
    stepper.emit(visit, partial=deferred)


def flush(stepper: Stepper, real: Function, *arguments: Any, **keywords: Any) -> Any:
    visit = Visit("flush", (), real)
    flushed = stepper.call(visit, *arguments, **keywords)
    _reach(stepper, {"flush": flushed})
    visit.detail = "" if flushed else "declined"
    stepper.emit(visit)
    return flushed


def idle(stepper: Stepper, real: Function, scheduler: Any) -> None:
    visit = Visit("idle", (), real)
    stepper.call(visit, scheduler)
    while stepper.retractions:
        stepper.pause(Skipped(stepper.retractions.pop(), "the running requests had ended"))
    closing = any(each.close_on_finish for each in scheduler.session_controller.sessions.values())
    stepper.waited_for_close = closing and not stepper.waited_for_close
    if stepper.waited_for_close and not stepper.frontend.live:
        # The engine is not at rest until its reaper has run, so let that much idle time pass.
        CLOCK.sleep(_REAPER_SECONDS)
        stepper.emit(Visit("close", (), real, detail="deferred"), partial=True)
    elif not stepper.stepped_this_turn:
        stepper.emit(visit)


def free_window(
    stepper: Stepper, real: Function, batch: Any, *arguments: Any, **keywords: Any
) -> Any:
    stepper.reached.add("window-freed")
    return real(batch, *arguments, **keywords)


def map_window(stepper: Stepper, real: Function, *arguments: Any) -> Any:
    _reach(stepper, {"window-remap": stepper.inside("donate")})
    return real(*arguments)


def _reach(stepper: Stepper, situations: dict[str, object]) -> None:
    stepper.reached.update(name for name, came_about in situations.items() if came_about)

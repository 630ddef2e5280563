"""The top and the bottom of the loop, and the messages that it handles there."""

from typing import Any

from msgspec.structs import replace

from slotsim.backend.protocol import Skipped, Turn
from slotsim.backend.sglang.source import Function
from slotsim.backend.sglang.stations import injections
from slotsim.backend.sglang.stations.stepper import Stepper, Visit
from slotsim.scenarios import events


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
        if isinstance(message, events.Refuse):
            for request in stepper.frontend.live_of(message.id)[-1:]:
                message = replace(message, id=request.submit.id)  # It may be a sample.
        if isinstance(message, events.Injection):
            injections.inject(stepper, message)


def enqueue(
    stepper: Stepper, real: Function, scheduler: Any, request: Any, *arguments: Any, **keywords: Any
) -> Any:
    (name,) = stepper.names([request])
    if name not in stepper.requests:
        stepper.frontend.sent[request.rid].record = request
    stepper.requests[name] = request
    return real(scheduler, request, *arguments, **keywords)


def abort(stepper: Stepper, real: Function, scheduler: Any, message: Any) -> None:
    live = stepper.frontend.live
    names = tuple(live) if message.abort_all else stepper.names([message])
    waiting = set(stepper.names(scheduler.waiting_queue)).intersection(names)
    stepper.reach({"abort-waiting": waiting, "abort-all": message.abort_all and live})
    variant = "all" if message.abort_all else "waiting" if waiting else "asked"
    visit = Visit("abort", names, real, variant=(variant,))
    stepper.call(visit, scheduler, message)
    for name in waiting:
        stepper.requests.pop(name, None)
    stepper.emit(visit, partial=not waiting)


def pause(stepper: Stepper, real: Function, *arguments: Any) -> None:
    stepper.reached.add("pause")
    stepper.call(Visit("retract", (), real, whole=False), *arguments)


def flush(stepper: Stepper, real: Function, *arguments: Any, **keywords: Any) -> Any:
    visit = Visit("flush", (), real)
    flushed = stepper.call(visit, *arguments, **keywords)
    stepper.reach({"flush": flushed})
    visit.variant = () if flushed else ("declined",)
    stepper.emit(visit)
    return flushed


def idle(stepper: Stepper, real: Function, scheduler: Any) -> None:
    visit = Visit("idle", (), real)
    stepper.call(visit, scheduler)
    while stepper.retractions:
        stepper.pause(Skipped(stepper.retractions.pop(), "the running requests had ended"))
    is_busy = any(feature.at_idle(real) for feature in stepper.features.values())
    if not (is_busy or stepper.stepped_this_turn):
        stepper.emit(visit)

"""How to go on without a station whose function cannot be found.

Its work is then checked at the next step. No census holds inside it, so the stations that it calls
must give no steps either. Some hooks also keep books, and those are run from a function nearby.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from slotsim.backend.protocol import Skipped
from slotsim.backend.sglang.source import Function
from slotsim.backend.sglang.stations import places
from slotsim.backend.sglang.stations.stepper import Stepper
from slotsim.scenarios import events
from slotsim.scenarios.scenario import Station


class Wider(NamedTuple):
    subject: str
    """What has no step of its own now, in words."""
    mutes: tuple[Station, ...] = ()
    host: tuple[str, ...] = ()
    make_up: Callable[..., Any] | None = None
    """Goes around the host. Its first argument runs the lost hooks, by default around nothing."""
    needs_python_core: bool = False


def _after(hooks: Function, stepper: Stepper, real: Function, *given: Any, **keys: Any) -> Any:
    result = real(*given, **keys)
    hooks(stepper.scheduler, result)
    return result


def _meet_the_queue(
    hooks: Function, stepper: Stepper, real: Function, *given: Any, **keys: Any
) -> Any:
    for request in list(stepper.scheduler.waiting_queue):
        if stepper.names([request])[0] not in stepper.requests:
            hooks(stepper.scheduler, request)
    return real(*given, **keys)


def _skip_refusals(
    hooks: Function, stepper: Stepper, real: Function, *given: Any, **keys: Any
) -> Any:
    for name in sorted(stepper.refusals):
        stepper.pause(Skipped(events.Refuse(name), "slotsim cannot find SGLang's admission"))
    stepper.refusals.clear()
    return real(*given, **keys)


def _launch(hooks: Function, stepper: Stepper, real: Function, *given: Any, **keys: Any) -> Any:
    plan = real(*given, **keys)
    if batch := getattr(plan, "batch_to_run", plan):
        hooks(stepper.scheduler, batch)
    return plan


def _results_of(mode: str) -> Callable[..., Any]:
    def make_up(
        hooks: Function, stepper: Stepper, real: Function, scheduler: Any, batch: Any, result: Any
    ) -> Any:
        if (mode == "prefill") != batch.forward_mode.is_extend():
            return real(scheduler, batch, result)
        return hooks(scheduler, batch, result, around=real)

    return make_up


def _rest(hooks: Function, stepper: Stepper, real: Function, *given: Any, **keys: Any) -> Any:
    if not (stepper.scheduler.last_batch or stepper.frontend.paused):
        hooks(stepper.scheduler)
    return real(*given, **keys)


def _note_closes(
    hooks: Function, stepper: Stepper, real: Function, *given: Any, **keys: Any
) -> Any:
    controller = stepper.scheduler.session_controller
    for session_id, session in list(controller.sessions.items()):
        if session.close_on_finish:
            hooks(controller, session_id)
    return real(*given, **keys)


def _in_its_place(hooks: Function, _: Stepper, real: Function, *given: Any, **keys: Any) -> Any:
    return hooks(*given, around=real, **keys)


WITHOUT = {
    places.RECEIVE: Wider("the arrival of messages", host=places.TOP, make_up=_in_its_place),
    places.INGEST: Wider("the handling of messages", host=places.RECEIVE, make_up=_after),
    places.ENQUEUE: Wider("queueing", host=places.PLAN, make_up=_meet_the_queue),
    places.PLAN_PREFILL: Wider("the planning of a prefill"),
    places.MATCH: Wider("the prefix match", ("evict",)),
    places.ADMIT: Wider("admission", ("evict", "retract"), places.PLAN, _skip_refusals),
    places.GIVE_BACK: Wider("a refusal's clean-up"),
    places.ALLOCATE_PREFILL: Wider("a prefill's allocation", ("evict",)),
    places.PLAN_DECODE: Wider("the planning of a decode"),
    places.CHECK_DECODE: Wider("the test of memory before a decode"),
    places.ALLOCATE_DECODE: Wider("a decode's allocation", ("evict",)),
    places.FORWARD: Wider("a forward", host=places.PLAN, make_up=_launch),
    places.PREFILL_RESULTS: Wider(
        "a prefill's results", (), places.RESULTS, _results_of("prefill")
    ),
    places.DECODE_RESULTS: Wider("a decode's results", (), places.RESULTS, _results_of("decode")),
    places.DONATE: Wider("a running request's donation", ("evict",)),
    places.RELEASE: Wider("a request's release", ("evict",)),
    places.INSERT: Wider("an insert into the tree", needs_python_core=True),
    places.EVICT: Wider("an eviction", needs_python_core=True),
    places.RETRACT: Wider("a retraction", ("evict", "abort")),
    places.ABORT: Wider("an abort", ("evict", "abort")),
    places.PAUSE: Wider("a pause"),
    places.FLUSH: Wider("a flush"),
    places.IDLE: Wider("an idle turn", host=places.RECEIVE, make_up=_rest),
    places.CLOSE: Wider("a session's close", ("evict",), places.PLAN, _note_closes),
}

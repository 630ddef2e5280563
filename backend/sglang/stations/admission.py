"""Admission: the prefix match, the verdict, and backing out."""

from typing import Any

from slotsim.backend.sglang.census.holders import record_of
from slotsim.backend.sglang.source import Function
from slotsim.backend.sglang.stations.stepper import Stepper, Visit


def plan_prefill(stepper: Stepper, real: Function, *arguments: Any, **keywords: Any) -> Any:
    plan = stepper.call(Visit("admit", (), real, whole=False), *arguments, **keywords)
    end_refusal(stepper)
    return plan


def match(stepper: Stepper, real: Function, request: Any, *arguments: Any, **keywords: Any) -> Any:
    visit = Visit("admit", stepper.names([request]), real)
    return stepper.call(visit, request, *arguments, **keywords)


def admit(
    stepper: Stepper, real: Function, adder: Any, request: Any, *arguments: Any, **keywords: Any
) -> Any:
    visit = Visit("admit", stepper.names([request]), real)
    name, record = visit.requests[0], record_of(request)
    at_stake = [pair for each in stepper.features.values() if (pair := each.at_admission(request))]
    injected = name in stepper.refusals
    if injected:
        # The verdict of a used-up prefill budget. Unlike NO_TOKEN, it lets the next pass try again.
        stepper.refusals.remove(name)
        verdict = type(adder.budget_state()).OTHER
    else:
        verdict = stepper.call(visit, adder, request, *arguments, **keywords)
    if adder.can_run_list and adder.can_run_list[-1] is request:
        stepper.admitted.add(name)
        stepper.reach({"prefix-hit": record.cache_protected_len > 0})
        stepper.reached.update(if_admitted for if_admitted, _ in at_stake)
        stepper.emit(visit)
        return verdict
    stepper.reached.update(["refusal", *(if_refused for _, if_refused in at_stake)])
    # The caller gives the slot back, so the step ends only when it has.
    caller = stepper.visits[-1].function if stepper.visits else real
    stepper.pending_refusal = Visit("refuse", (name,), caller, True, ("budget",), injected)
    return verdict


def give_back(
    stepper: Stepper, real: Function, owner: Any, request: Any, *arguments: Any, **keywords: Any
) -> Any:
    visit = stepper.pending_refusal or Visit("refuse", stepper.names([request]), real)
    visit.function, stepper.pending_refusal = real, visit
    result = stepper.call(visit, owner, request, *arguments, **keywords)
    end_refusal(stepper)
    return result


def end_refusal(stepper: Stepper) -> None:
    refusal, stepper.pending_refusal = stepper.pending_refusal, None
    if refusal is not None:
        stepper.emit(refusal)

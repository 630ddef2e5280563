"""Which hook goes around each of SGLang's stations, and the wrapping that reaches them."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

from slotsim.backend.renames.outline import name_of
from slotsim.backend.sglang import source
from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.features.fork.feature import as_declared
from slotsim.backend.sglang.layout import aliases
from slotsim.backend.sglang.source import Function, Hook
from slotsim.backend.sglang.stations import admission, batches, handovers, injections, loop, places
from slotsim.backend.sglang.stations.places import DONATE, ENQUEUE, FORWARD, INSERT, RELEASE
from slotsim.backend.sglang.stations.stepper import Stepper
from slotsim.backend.sglang.stations.wider import WITHOUT, Wider

__all__ = ["DONATE", "ENQUEUE", "FORWARD", "INSERT", "RELEASE", "Running", "install"]

Owned = tuple[type[Feature] | None, Hook]

CORE = (
    Hook(loop.receive, places.RECEIVE),
    Hook(loop.ingest, places.INGEST),
    Hook(loop.enqueue, ENQUEUE),
    Hook(admission.plan_prefill, places.PLAN_PREFILL),
    Hook(admission.match, places.MATCH),
    Hook(admission.admit, places.ADMIT),
    Hook(admission.give_back, places.GIVE_BACK, required=False),
    Hook(batches.allocate_prefill, places.ALLOCATE_PREFILL),
    Hook(batches.plan_decode, places.PLAN_DECODE),
    Hook(injections.check_decode_memory, places.CHECK_DECODE),
    Hook(batches.allocate_decode, places.ALLOCATE_DECODE),
    Hook(batches.forward, FORWARD),
    Hook(batches.results, places.PREFILL_RESULTS),
    Hook(batches.results, places.DECODE_RESULTS),
    Hook(handovers.donate, DONATE),
    Hook(handovers.release, RELEASE),
    Hook(handovers.insert, INSERT),
    Hook(handovers.insert, places.PLAIN_INSERT, required=False),
    Hook(handovers.evict, places.EVICT),
    Hook(handovers.evict, places.PLAIN_EVICT, required=False),
    Hook(handovers.retract, places.RETRACT),
    Hook(loop.abort, places.ABORT),
    Hook(loop.pause, places.PAUSE),
    Hook(loop.flush, places.FLUSH),
    Hook(loop.idle, places.IDLE),
)


class Running:
    """SGLang keeps its configuration in globals, so a process runs one engine at a time."""

    stepper: Stepper | None = None
    kinds: Sequence[type[Feature]] = ()
    without: ClassVar[dict[str, Wider]] = {}
    """The stations that could not be found, by their published names."""


def install(features: Sequence[type[Feature]]) -> None:
    source.after_plugins()
    aliases.install()
    Running.kinds = (*features, as_declared())
    owned: list[Owned] = [(None, hook) for hook in CORE]
    owned += [(kind, hook) for kind in Running.kinds for hook in kind.stations]
    lost: dict[tuple[str, ...], list[Owned]] = {}
    for owner, hook in owned:
        if source.locate(*hook.places):
            source.wrap(*hook.places, around=functools.partial(_dispatch, owner, hook.around))
        elif hook.required or (hook.places in WITHOUT and source.lost_name(*hook.places)):
            lost.setdefault(hook.places, []).append((owner, hook))
    for its_places, hooks in lost.items():
        _go_without(its_places, hooks)


def _go_without(its_places: tuple[str, ...], hooks: Sequence[Owned]) -> None:
    wider = WITHOUT.get(its_places)
    if wider is None or (wider.host and not source.locate(*wider.host)):
        raise source.not_found(*its_places)
    Running.without[source.lost_name(*its_places) or name_of(its_places[0])] = wider
    if wider.make_up is None:
        return
    nothing = source.wrapped(source.find(*wider.host), lambda *_, **__: None)

    def run_hooks(*given: Any, around: Function = nothing, **keywords: Any) -> Any:
        for owner, hook in hooks:
            around = source.wrapped(around, functools.partial(_dispatch, owner, hook.around))
        return around(*given, **keywords)

    make_up = functools.partial(wider.make_up, run_hooks)
    source.wrap(*wider.host, around=functools.partial(_dispatch, None, make_up))


def _dispatch(
    owner: type[Feature] | None, around: Function, real: Function, /, *given: Any, **keywords: Any
) -> Any:
    stepper = Running.stepper
    if stepper is None:
        return real(*given, **keywords)
    return around(stepper.features[owner] if owner else stepper, real, *given, **keywords)

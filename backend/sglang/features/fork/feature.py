"""A fork's own locks, pins, stations and pools, as a feature."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from msgspec.structs import replace

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census import extras
from slotsim.backend.sglang.census.holders import Holder, holder_of
from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.features.fork.pool import pool_for
from slotsim.backend.sglang.source import Function, Hook
from slotsim.backend.sglang.stations.stepper import Visit
from slotsim.errors import SlotsimError
from slotsim.invariants.holds import Census, Hold, Lock, Party, Pool
from slotsim.scenarios.scenario import Station

_PARTY: Party = "extra"


class Fork(Feature):
    def holders(self, others: list[Holder]) -> list[Holder]:
        for declared in extras.LOCKS:
            given = source.call_plugin(declared.title, declared.read, self.stepper.scheduler)
            others = others + [_lock_holder(declared.name, e) for e in _locks_in(given, declared)]
        return others

    def amend(self, census: Census) -> Census:
        if not (extras.LOCKS or extras.POOLS):
            return census
        return replace(census, pools=[self._amended(pool) for pool in census.pools])

    def _amended(self, pool: Pool) -> Pool:
        declared = extras.POOLS.get(pool.name)
        if declared is None:
            return replace(pool, locks=list(_without_pins(pool.locks)))
        # As in SGLang's own pools, a finished request has given back whatever it still points at.
        requests = self.stepper.requests
        names = [each.name for each in self.stepper.holders() if each.party == "request"]
        holds = [
            Hold("request", name, extras.read_ids(declared.title, declared.held, requests[name]))
            for name in dict.fromkeys(names)
            if declared.held
        ]
        return replace(pool, holds=[*holds, *pool.holds])


def _visiting(station: Station) -> Function:
    def around(fork: Fork, real: Function, /, *given: Any, **keywords: Any) -> Any:
        stepper = fork.stepper
        requests = [each for each in (*given, *keywords.values()) if source.is_a(each, "Req")]
        known = (each for each in requests if each.rid in stepper.frontend.request_names)
        visit = Visit(station, stepper.names(known), real, variant=(real.__name__,))
        result = stepper.call(visit, *given, **keywords)
        # One that runs in every turn must not keep the engine from ever being idle.
        stepped = stepper.stepped_this_turn
        stepper.emit(visit, partial=True)
        stepper.stepped_this_turn = stepped
        return result

    return around


@functools.cache
def as_declared() -> type[Feature]:
    class Declared(Fork):
        pools = tuple(map(pool_for, extras.POOLS.values()))
        stations = tuple(Hook(_visiting(name), (place,)) for place, name in extras.STATIONS.items())

    return Declared


def _locks_in(value: Any, declared: extras.DeclaredLock) -> Iterator[Any]:
    """Each as SGLang's own lock, which from 1.0.1 has the node and the receipt together."""
    if hasattr(value, "receipt"):
        yield value
    elif isinstance(value, tuple) and len(value) == 2 and _is_node(value[0]):
        yield SimpleNamespace(node=value[0], receipt=value[1], swa_released=False)
    elif hasattr(value, "__iter__") and not isinstance(value, str | bytes):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _locks_in(each, declared)
    elif value is not None:
        raise SlotsimError(
            f"{declared.title} gave a value of type {type(value).__name__}. Give what "
            "tree_cache.lock() returned, or a pair of a node and what inc_lock_ref() returned."
        )


def _is_node(value: object) -> bool:
    return isinstance(getattr(value, "id", value), int)


def _lock_holder(name: str, lock: Any) -> Holder:
    owner = SimpleNamespace(lock=lock, kv=None, req_pool_idx=None, cache_protected_len=0)
    return holder_of(_PARTY, name, owner, may_hold_lock=True).with_lock_only()


def _without_pins(locks: Sequence[Lock]) -> Iterator[Lock]:
    """A pin whose count is right is left out, since it may stay once all work is done."""
    pins = {f"{_PARTY} {each.name}" for each in extras.LOCKS if each.is_pin}
    for lock in locks:
        if lock.count != len(lock.holders):
            yield lock
        elif others := tuple(each for each in lock.holders if each not in pins):
            yield replace(lock, count=len(others), holders=others)

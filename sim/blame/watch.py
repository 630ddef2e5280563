"""A watchpoint: take the census between the engine's statements, and note who changes it."""

import array
from collections.abc import Collection, Iterator
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from slotsim.backend.operations import Lanes, Operation
from slotsim.invariants.census import as_holds
from slotsim.invariants.holds import Census, Pool
from slotsim.sim.blame.facts import facts_of
from slotsim.sim.blame.subjects import Reading, Subject, pool_in
from slotsim.sim.blame.trace import Act, Call
from slotsim.sim.loops import Loop
from slotsim.sim.results import Moment

MOST_READINGS = 1200
"""In one step."""
_MOST_ITEMS, _MOST_FIELDS, _MOST_IDS = 64, 8, 1 << 16


class Change(NamedTuple):
    act: Act
    before: Reading
    after: Reading

    @property
    def shift(self) -> int:
        return self.after.excess - self.before.excess


class Watch:
    def __init__(self, subject: Subject, server: str | None, *, follows_writes: bool) -> None:
        self.subject = subject
        self.changes: list[Change] = []
        self.writes: list[Act] = []
        """Those that changed what the slot stores."""
        self.was_copied = False
        """The last of them launched a copy."""
        self.pools: list[str] = []
        self.given: dict[Call, set[str]] = {}
        """For each call, the pools in which a slot went back meanwhile, or for a lock, a lock."""
        self.hands: dict[Call, set[str]] = {}
        """For each call, its locals that had the slot."""
        self.returners: set[Call] = set()
        """The calls that returned the slot."""
        self._server, self._follows_writes = server, follows_writes
        self._reading: Reading | None = None
        self._totals: dict[str, int] = {}
        self._stored: list[int] | None = None
        self._copies: set[Operation] = set()
        self._last: Act | None = None
        self._readings = 0

    def see_act(self, act: Act, frame: FrameType, loop: Loop, result: object) -> None:
        if loop.name != self._server:
            return  # Its pools have the same names, and are not the same.
        facts, self._last = facts_of(act.statement), act
        if self.subject.slot_id is not None:
            names = facts.sets if len(act.call.acts) > 1 else frame.f_locals
            self._look_at(act.call, {name: frame.f_locals.get(name) for name in list(names)})
            self.returners.update([act.call] * self._has_slot(result))
        # What a traced callee has changed is noted already, but a hook around it may do more.
        may_change = facts.stores or (facts.calls and (not act.callees or self._follows_writes))
        if may_change and self._readings < MOST_READINGS:
            self._readings += 1
            try:
                self._note(act, as_holds(loop.server.census()))
                self._note_stored(act, loop.server)
            except Exception:  # Between two statements, the engine need not be fit to be read.
                return

    def see_step(self, moment: Moment) -> None:
        if moment.server == self._server and moment.census:
            self._note(self._last, moment.census)
        if self._last is None:
            self._stored = None
        self._last, self._readings = None, 0

    def _note(self, act: Act | None, census: Census) -> None:
        pool = pool_in(census, self.subject.pool)
        if pool is None:
            return
        reading, totals = self.subject.read(pool), _given_back(census, self.subject)
        if act and self._reading and reading != self._reading:
            self.changes.append(Change(act, self._reading, reading))
        if act and (risen := {k for k, now in totals.items() if now > self._totals.get(k, now)}):
            for each in act.stack():
                self.given.setdefault(each.call, set()).update(risen)
        self._reading, self._totals, self.pools = reading, totals, list(totals)

    def _note_stored(self, act: Act, server: Any) -> None:
        if self._follows_writes:
            stored = list(server.stored(self.subject.pool, self.subject.slot_id))
            # A copy lands at any later statement, so its write counts where it was launched.
            copies = set(filter(self._fills_slot, _in_flight(server)))
            has_changed = self._stored not in (None, stored) and not self._copies
            if has_changed or copies - self._copies:
                self.writes.append(act)
                self.was_copied = not has_changed
            self._stored, self._copies = stored, copies

    def _fills_slot(self, operation: Operation) -> bool:
        for access in operation.writes if operation.lane != "forward" else ():
            if (access.server or operation.server) != self._server:
                continue
            space = operation.lanes.races.space_of(access, self._server)
            ids = np.asarray(access.ids) // space.unit
            if space.pool == self.subject.pool and self.subject.slot_id in ids:
                return True
        return False

    def _look_at(self, call: Call, values: dict[str, object]) -> None:
        for name, value in values.items():
            if name != "self" and self._has_slot(value):
                self.hands.setdefault(call, set()).add(name)

    def _has_slot(self, value: object) -> bool:
        arrays = (np.asarray(each.tolist()) for each in _arrays_in(value, 3))
        try:
            return any((ids // self.subject.unit == self.subject.slot_id).any() for ids in arrays)
        except Exception:  # A local may be anything, such as a tensor that has no storage.
            return False


def _in_flight(server: object) -> list[Operation]:
    lanes = getattr(server, "lanes", None)
    return lanes.in_flight if isinstance(lanes, Lanes) else []


def _given_back(census: Census, subject: Subject) -> dict[str, int]:
    """For each pool, a number that rises when something of the subject's sort is given back."""
    if subject.sort == "lock":
        return {pool.name: -_lock_count(pool) for pool in census.pools}
    return {pool.name: _free_count(pool) for pool in census.pools}


def _lock_count(pool: Pool) -> int:
    counts = [lock.count for lock in pool.locks] if pool.references is None else pool.references
    return int(np.sum(counts))


def _free_count(pool: Pool) -> int:
    return len(pool.free) + sum(len(one.ids) for one in pool.holds if one.party == "deferred")


def _fields_of(value: object) -> Collection[str]:
    if isinstance(value, Struct):
        return value.__struct_fields__
    return getattr(type(value), "__dataclass_fields__", ())


def _arrays_in(value: Any, depth: int) -> Iterator[Any]:
    """The arrays of whole numbers in a value, or in the small records and lists that it is."""
    kind = type(value)
    if kind is array.array:
        value, kind = np.array(value[:_MOST_IDS]), np.ndarray
    if hasattr(kind, "tolist") and hasattr(kind, "dtype"):
        if "int" in str(value.dtype) and len(value.shape) < 2 and sum(value.shape) <= _MOST_IDS:
            yield value
        return
    parts: Any = ()
    if isinstance(value, list | tuple | dict):
        parts = value.values() if isinstance(value, dict) else value
    elif len(fields := _fields_of(value)) <= _MOST_FIELDS:
        parts = [getattr(value, name, None) for name in fields]
    if depth and len(parts) <= _MOST_ITEMS:
        for part in parts:
            yield from _arrays_in(part, depth - 1)

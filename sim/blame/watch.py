"""A watchpoint: take the census between the engine's statements, and note who changes it."""

import array
import dataclasses
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from slotsim.backend.operations import Lanes, Operation, Space
from slotsim.backend.protocol import Server
from slotsim.invariants.census import as_holds
from slotsim.invariants.holds import Census
from slotsim.sim.blame.facts import facts_of
from slotsim.sim.blame.subjects import Reading, Subject, pool_in
from slotsim.sim.blame.trace import Act, Call
from slotsim.sim.results import Moment

MOST_READINGS = 1200
"""In one step."""
_MOST_ITEMS, _MOST_IDS = 64, 1 << 16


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
        self.givers: set[Call] = set()
        """The calls during which any slot went back, or for a lock, any lock."""
        self.hands: dict[Call, set[str]] = {}
        """For each call, its locals that had the slot."""
        self._server, self._follows_writes = server, follows_writes
        self._reading: Reading | None = None
        self._given: list[int] = []
        self._stored: list[int] | None = None
        self._copies: set[Operation] = set()
        self._last: Act | None = None
        self._readings = 0

    def see_act(self, act: Act, frame: FrameType, server: Server) -> None:
        facts, self._last = facts_of(act.statement), act
        if self.subject.slot_id is not None:
            names = facts.sets if len(act.call.acts) > 1 else frame.f_locals
            self._look_at(act.call, {name: frame.f_locals.get(name) for name in list(names)})
        # What a traced callee has changed is noted already, but a hook around it may do more.
        may_change = facts.stores or (facts.calls and (not act.callees or self._follows_writes))
        if may_change and self._readings < MOST_READINGS:
            self._readings += 1
            try:
                self._note(act, as_holds(server.census()))
                self._note_stored(act, server)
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
        reading, given = self.subject.read(pool), _given_back(census, self.subject)
        if act and self._reading and reading != self._reading:
            self.changes.append(Change(act, self._reading, reading))
        if act and any(now > then for now, then in zip(given, self._given, strict=False)):
            self.givers.update(each.call for each in act.stack())
        self._reading, self._given = reading, given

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
            space = operation.lanes.races.spaces.get(access.pool, Space(access.pool))
            ids = np.asarray(access.ids) // space.unit
            if space.pool == self.subject.pool and self.subject.slot_id in ids:
                return True
        return False

    def _look_at(self, call: Call, values: dict[str, object]) -> None:
        for name, value in values.items():
            if name != "self" and any(map(self._has_slot, _arrays_in(value, 3))):
                self.hands.setdefault(call, set()).add(name)

    def _has_slot(self, numbers: Any) -> bool:
        ids = np.asarray(numbers.tolist())
        return bool((ids // self.subject.unit == self.subject.slot_id).any())


def _in_flight(server: object) -> list[Operation]:
    lanes = getattr(server, "lanes", None)
    return lanes.in_flight if isinstance(lanes, Lanes) else []


def _given_back(census: Census, subject: Subject) -> list[int]:
    """For each pool, a number that rises when something of the subject's sort is given back."""
    if subject.sort == "lock":
        counts = (
            [lock.count for lock in p.locks] if p.references is None else p.references
            for p in census.pools
        )
        return [-int(np.sum(each)) for each in counts]
    return [
        len(pool.free) + sum(len(one.ids) for one in pool.holds if one.party == "deferred")
        for pool in census.pools
    ]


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
    elif dataclasses.is_dataclass(kind) and len(fields := dataclasses.fields(kind)) <= 4:
        parts = [getattr(value, each.name, None) for each in fields]
    if depth and len(parts) <= _MOST_ITEMS:
        for part in parts:
            yield from _arrays_in(part, depth - 1)

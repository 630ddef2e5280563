"""What every pool can say of itself, and how that becomes its part of the census."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from msgspec import Struct

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.extras import DECLARED, extra_holds
from slotsim.backend.sglang.census.holders import Holder
from slotsim.backend.sglang.census.locks import implied_locks
from slotsim.backend.sglang.census.tree import HostSide, Node, Tree
from slotsim.backend.sglang.model.storage import Array, Views
from slotsim.invariants.holds import Contents, Counter, Entry, Hold, Ids, Lock, Need, Pool, Tier
from slotsim.invariants.snapshot import ID_BYTES
from slotsim.invariants.violation import Violation

_NAMING_ORDER = ("free",)
"""Then come the holds as they are listed, and the tree last."""


class Survey(Struct, frozen=True, gc=False):
    """What is read once for a census, and serves every pool."""

    tree: Tree
    nodes: Sequence[Node]
    names: Sequence[str]
    """Of the nodes."""
    holders: Sequence[Holder]
    idle: bool
    needs: Mapping[str, Sequence[Need]]
    holds: Mapping[str, Sequence[Hold]]
    """Both are the holders' own, by the pool's name."""


class Locking(Struct, frozen=True, gc=False):
    """What is known of one component's locks besides the counts that nodes show. By node id."""

    lockers: Mapping[int, Sequence[str]]
    asked_counts: Mapping[int, int] = {}


class _Cached(NamedTuple):
    """Successive censuses share these, so nothing may write to them."""

    entries: Sequence[Entry]
    locks: Sequence[Lock]
    spans: Sequence[tuple[int, int]]
    slot_ids: Array
    """Of all entries, with one for each token."""
    ids: Array
    """The pool's id for each of those."""


class EnginePool(ABC):
    """One pool of a running scheduler."""

    name: ClassVar[str]
    tier: ClassVar[Tier] = "device"
    first_id = 1
    slot_fields: ClassVar[tuple[str, ...]] = ()
    """The tensors in a request's record that have its ids."""

    def __init__(self, scheduler: Any, allocator: Any) -> None:
        self.scheduler = scheduler
        self.runner = scheduler.tp_worker.model_runner
        self.allocator = allocator
        """SGLang's object."""
        self.unit = 1
        """How many tokens one id stands for."""
        self.free_list = Views()
        self.measure()

    def measure(self) -> None:
        """Set `size`, or refuse an allocator that this class cannot read."""
        self.size: int = self.allocator.size

    def require_allocator(self, *class_names: str) -> None:
        if not source.is_a(self.allocator, *class_names):
            kind = type(self.allocator).__name__
            raise source.unknown_layout(f"its {self.name} allocator is a {kind}")

    @classmethod
    @abstractmethod
    def allocator_of(cls, scheduler: Any) -> Any:
        """SGLang's allocator for this pool, or None if the scheduler has no such pool."""

    @abstractmethod
    def free_ids(self) -> Ids: ...

    def set_aside(self) -> list[Hold]:
        """What else the allocator has: ids drawn ahead for a group, or queued to be freed."""
        return []

    def held(self, holders: Sequence[Holder]) -> list[Hold]:
        """What requests and sessions hold."""
        return []

    def counters(self, survey: Survey) -> list[Counter]:
        return self.free_totals()

    def free_totals(self) -> list[Counter]:
        return [Counter("available_size()", self.allocator.available_size(), "free", self.unit)]

    def reported(self) -> Sequence[Violation]:
        """What is wrong by a comparison that only this pool can make."""
        return ()

    def ask_to_evict(self, params: Any, count: int) -> None:
        """Set its part of SGLang's `EvictParams`, if the tree can be asked for its slots."""
        return

    def evicted(self, result: Any) -> int:
        """How many of its slots an eviction took."""
        return 0

    def eviction_situations(self, result: Any) -> dict[str, object]:
        return {f"eviction-{self.name}": self.evicted(result)}

    def read(self, survey: Survey) -> Pool:
        entries, locks, contents = self.cached(survey)
        holds = self.set_aside() + self.held(survey.holders)
        if DECLARED:
            holds += extra_holds(self.scheduler, self.name)
        holds += survey.holds.get(self.name, ())
        return Pool(
            self.name,
            self.size,
            self.free_ids(),
            entries,
            holds,
            locks,
            self.counters(survey),
            contents,
            tier=self.tier,
            first_id=self.first_id,
            naming_order=_NAMING_ORDER,
            needs=survey.needs.get(self.name, ()),
            reported=self.reported(),
        )

    def cached(self, survey: Survey) -> tuple[Sequence[Entry], Sequence[Lock], Contents | None]:
        """What the tree holds."""
        return (), (), None


class TreePool(EnginePool):
    """A pool whose slots the tree's nodes can hold, as one of their components."""

    component: ClassVar[int]
    _reading: tuple[Sequence[Node], Locking] | None = None
    """All that `_cached` was worked out from."""
    _cached: _Cached

    @abstractmethod
    def hashes(self, slot_ids: Array) -> Array:
        """What the pool's storage holds in these slots."""

    def is_cached_in(self, tree: Tree) -> bool:
        return tree.enabled

    def counters(self, survey: Survey) -> list[Counter]:
        counters = super().counters(survey)
        if not self.is_cached_in(survey.tree):
            return counters
        unlocked, locked = survey.tree.sizes(self.component)
        if self.knows_locks(survey.tree):
            counters.append(Counter("evictable size", unlocked, "unlocked", self.unit))
            counters.append(Counter("protected size", locked, "locked", self.unit))
        else:
            total = unlocked + locked
            counters.append(Counter("evictable + protected size", total, "tree", self.unit))
            between = survey.tree.window_locked(survey.nodes, survey.holders)
            counters.append(Counter("protected size", locked, "locked", between=between))
        return counters

    def cached(self, survey: Survey) -> tuple[Sequence[Entry], Sequence[Lock], Contents | None]:
        """Most steps leave the tree alone. Then only what its slots hold is new."""
        if not self.is_cached_in(survey.tree):
            return (), (), None
        reading = survey.nodes, self.locking(survey)
        if reading != self._reading:
            self._reading, self._cached = reading, self._work_out(survey, reading[1])
        entries, locks, spans, slot_ids, ids = self._cached
        return entries, locks, Contents(spans, ids, self.hashes(slot_ids)) if spans else None

    def locking(self, survey: Survey) -> Locking:
        tree, nodes = survey.tree, survey.nodes
        lockers = implied_locks(self.component, nodes, survey.holders, tree.root_id())
        return Locking(lockers, tree.asked_lock_counts(nodes, self.component, lockers))

    def _work_out(self, survey: Survey, locking: Locking) -> _Cached:
        component, unit, knows_locks = self.component, self.unit, self.knows_locks(survey.tree)
        sides = self.sides_of(survey.nodes)
        stored = [side.slots.get(component) for side in sides]
        slot_ids = np.frombuffer(b"".join(filter(None, stored)), np.int64)
        ids = slot_ids if unit == 1 else slot_ids // unit
        entries, locks, spans, end = [], [], [], 0
        implied = dict(locking.lockers)
        for index, node in enumerate(survey.nodes):
            name, lockers = survey.names[index], implied.pop(node.id, ())
            shown = locking.asked_counts.get(node.id, sides[index].lock_counts.get(component))
            count = len(lockers) if shown is None else shown
            if (count or lockers) and shown is not None:
                locks.append(Lock(name, count, tuple(lockers)))
            if (slots := stored[index]) is not None:
                start, end = end, end + len(slots) // ID_BYTES
                entries.append(Entry(name, ids[start:end:unit], knows_locks and count > 0))
                spans.append((index, end - start))
        for node_id, lockers in implied.items():
            locks.append(Lock(f"{survey.tree.name_of(node_id)} (evicted)", 0, tuple(lockers)))
        return _Cached(entries, locks, spans, slot_ids, ids)

    def sides_of(self, nodes: Sequence[Node]) -> Sequence[Node | HostSide]:
        """What has each node's slots and lock counts on this pool's tier."""
        return nodes

    def knows_locks(self, tree: Tree) -> bool:
        """Whether the holders' receipts tell which of its slots are locked."""
        return True

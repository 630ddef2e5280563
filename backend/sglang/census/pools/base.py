"""What every pool can say of itself, and how that becomes its part of the census."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from msgspec import Struct

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.extras import DECLARED, extra_holds
from slotsim.backend.sglang.census.holders import Holder
from slotsim.backend.sglang.census.locks import implied_locks
from slotsim.backend.sglang.census.tree import Node, Tree
from slotsim.backend.sglang.model.storage import Array
from slotsim.invariants.holds import Contents, Counter, Entry, Hold, Ids, Lock, Need, Pool, Tier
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
        tree, names, component, unit = survey.tree, survey.names, self.component, self.unit
        if not self.is_cached_in(tree):
            return (), (), None
        implied = implied_locks(component, survey.nodes, survey.holders, tree.root_id())
        knows_locks = self.knows_locks(tree)
        entries, locks, spans, stored = [], [], [], []
        for index, node in enumerate(survey.nodes):
            lockers = implied.pop(node.id, ())
            shown = tree.lock_count(node, component, len(lockers))
            count = len(lockers) if shown is None else shown
            if (count or lockers) and shown is not None:
                locks.append(Lock(names[index], count, tuple(lockers)))
            if (ids := node.slots.get(component)) is not None:
                pages = ids if unit == 1 else ids[::unit] // unit
                entries.append(Entry(names[index], pages, knows_locks and count > 0))
                spans.append((index, len(ids)))
                stored.append(ids)
        for node_id, lockers in implied.items():
            locks.append(Lock(f"{tree.name_of(node_id)} (evicted)", 0, tuple(lockers)))
        if not stored:
            return entries, locks, None
        ids = stored[0] if len(stored) == 1 else np.concatenate(stored)
        return entries, locks, Contents(spans, ids if unit == 1 else ids // unit, self.hashes(ids))

    def knows_locks(self, tree: Tree) -> bool:
        """Whether the holders' receipts tell which of its slots are locked."""
        return True

"""The nodes of the Rust tree core, which is what servers run."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from msgspec import Struct

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import FULL, STATE
from slotsim.backend.sglang.census.rust_locks import STDERR, STDOUT, RustLocks
from slotsim.backend.sglang.census.tree import Node, UnifiedTree
from slotsim.backend.sglang.machine import nothing
from slotsim.backend.sglang.model.storage import Array, on_host

_FEW_NODES = 64
"""In a larger tree, a new node is placed by itself."""


class RustTree(UnifiedTree):
    """The Rust core gives a node's slots by its id, but lists no nodes, parents or keys.

    Ids count up, so new nodes can be found by asking. A node's parent holds the slot before its
    first, and its tokens are those of the insert that made it, or of the child it was split from.
    """

    core = "rust"

    def __init__(self, cache: Any) -> None:
        self._core = cache.tree_core
        super().__init__(cache)
        self._root_id = self._newest_id = self.root_id()
        self._places: dict[int, Place] = {}
        self._is_in_order = True
        """False once a node has been placed by itself. Dead ones are then among the places."""
        self._by_first: dict[tuple[int, int], int] = {}
        self._by_last: dict[tuple[int, int], int] = {}
        """Both give the node that had a slot at a depth when it was placed."""
        self._keys: dict[int, Any] = {}
        """For each node, the tokens of a path that runs through it."""
        self._locks = RustLocks(self._core, self.components)
        # SGLang prints its tree before some errors, and this core would do so on the terminal.
        self._core.pretty_print = nothing
        self._kv_counts: dict[int, int] = {}
        self.unchecked = self._locks.unchecked()

    def root_id(self) -> int:
        root_id: int = self._core.root_node_handle()
        return root_id

    def sizes(self, component: int) -> tuple[int, int]:
        key = self.components[component]
        return self._core.component_evictable_size(key), self._core.component_protected_size(key)

    def asked_lock_counts(
        self, nodes: Sequence[Node], component: int, lockers: Mapping[int, Sequence[str]]
    ) -> dict[int, int]:
        if component == STATE and lockers:
            return {
                node.id: len(lockers[node.id]) if self._locks.is_state_locked(node.id) else 0
                for node in nodes
                if node.id in lockers and STATE in node.slots
            }
        if component == FULL and not self.shows_locks:
            return {node_id: len(names) for node_id, names in lockers.items()}
        return {}

    def quiet(self) -> AbstractContextManager[object]:
        return self._locks.output.diverted(STDOUT, STDERR)

    def note_insert(self, params: Any, result: Any) -> None:
        self._inserted.append(result.last_device_node)
        self._catch_up(result.last_device_node, params.key.token_ids[: len(params.key)])

    def _note_key(self, node_id: int, key: Any) -> None:
        while node_id in self._places:
            self._keys[node_id] = key
            node_id = self._places[node_id].parent_id

    def note_eviction(self) -> None:
        self._catch_up()

    def nodes(self) -> list[Node]:
        values, self._inserted = self._survey(), []
        if sum(map(len, values.values())) != self._core.total_size()[0]:
            raise source.unknown_layout("its Rust tree core does not number its nodes in order")
        self.shows_locks, self._kv_counts = True, self._locks.kv_counts() if self._places else {}
        found = self._read_each(self._places, values)
        self._keep_views_for(len(found))
        return found

    def some_nodes(self, node_ids: Collection[int]) -> list[Node]:
        """The core tells its KV lock counts only by printing every node."""
        self._catch_up()
        inserted, self._inserted, self.shows_locks = self._inserted, [], False
        values: dict[int, Array] = {}
        for node_id in (*inserted, *node_ids):
            while node_id in self._places and node_id not in values:
                if (slots := self._slots(node_id)) is None:
                    break
                values[node_id], node_id = slots, self._places[node_id].parent_id
        return self._read_each(sorted(values, key=lambda i: (self._places[i].end, i)), values)

    def _read_each(self, node_ids: Iterable[int], values: dict[int, Array]) -> list[Node]:
        found: list[Node] = []
        indices: dict[int, int] = {}
        others = [each for each in self.components.items() if each[0] != FULL]
        for node_id in node_ids:
            slots, place = {FULL: values[node_id].tobytes()}, self._places[node_id]
            for component, key in others:
                if (value := self._core.get_component_device_value(node_id, key)) is not None:
                    slots[component] = self._copy(value)
            indices[node_id] = len(found)
            tokens = self._keys[node_id][place.start : place.end]
            parent = indices.get(place.parent_id, -1)
            found.append(Node(node_id, parent, tokens, slots, self._lock_counts(node_id)))
        return found

    def _lock_counts(self, node_id: int) -> dict[int, int]:
        count = self._kv_counts.get(node_id) if self.shows_locks else None
        return {} if count is None else {FULL: count}

    def _catch_up(self, inserted_id: int = -1, key: Any = None) -> None:
        """Place the new nodes, each by itself where that gives it a parent and its tokens."""
        first_id = self._newest_id + 1
        if len(self._places) > _FEW_NODES and self._root_id == self.root_id():
            while (slots := self._slots(self._newest_id + 1)) is not None:
                if not self._place_one(self._newest_id + 1, slots):
                    break
                self._newest_id += 1
            new_ids = range(first_id, self._newest_id + 1)
            if slots is None:
                self._note_key(inserted_id, key)
                if all(node_id in self._keys for node_id in new_ids):
                    return
        self._survey()
        self._note_key(inserted_id, key)

    def _place_one(self, node_id: int, slots: Array) -> bool:
        path = on_host(self._core.collect_full_device_indices(node_id, self._root_id))
        start, end, parent_id = len(path) - len(slots), len(path), self._root_id
        if start:
            parent_id = self._by_last.get((start, path[start - 1]), -1)
            above = self._slots(parent_id) if parent_id in self._places else None
            if above is None or above[-1] != path[start - 1]:
                return False
        lower_id = self._by_first.get((start, slots[0]), -1)
        if lower_id in self._places and (rest := self._slots(lower_id)) is not None:  # A split.
            if self._places[lower_id] != Place(parent_id, start, end + len(rest)):
                return False
            self._places[lower_id] = Place(node_id, end, end + len(rest))
            self._by_first[end, rest[0]], self._keys[node_id] = lower_id, self._keys[lower_id]
        self._places[node_id], self._is_in_order = Place(parent_id, start, end), False
        self._by_first[start, slots[0]] = self._by_last[end, slots[-1]] = node_id
        return True

    def _survey(self) -> dict[int, Array]:
        """Bring the places up to date, and give each living node's KV slots."""
        if self._root_id != self.root_id():  # A flush.
            self._root_id = self._newest_id = self.root_id()
        values = {node_id: self._slots(node_id) for node_id in self._places}
        while (slots := self._slots(self._newest_id + 1)) is not None:
            self._newest_id += 1
            values[self._newest_id] = slots
        living = {node_id: slots for node_id, slots in values.items() if slots is not None}
        if living.keys() != self._places.keys() or not self._is_in_order:
            self._place(living)
        return living

    def _slots(self, node_id: int) -> Array | None:
        try:
            ids = self._core.get_component_device_value(node_id, self.components[FULL])
        except KeyError:
            return None
        return self._views.of(ids)

    def _place(self, living: dict[int, Array]) -> None:
        paths = {
            node_id: on_host(self._core.collect_full_device_indices(node_id, self._root_id))
            for node_id in living
        }
        self._by_last = {(len(path), path[-1]): node_id for node_id, path in paths.items()}
        places, self._by_first, self._is_in_order = {}, {}, True
        for node_id, path in sorted(paths.items(), key=lambda item: (len(item[1]), item[0])):
            start = len(path) - len(living[node_id])
            parent_id = self._by_last[start, path[start - 1]] if start else self._root_id
            places[node_id] = Place(parent_id, start, len(path))
            self._by_first[start, path[start]] = node_id
        self._set_places(places)

    def _set_places(self, places: "dict[int, Place]") -> None:
        """Parents come first. One that a split has made takes its child's tokens."""
        self._places = places
        self._keys = {node_id: self._keys[node_id] for node_id in places.keys() & self._keys.keys()}
        for node_id, place in reversed(self._places.items()):
            if node_id in self._keys:
                self._keys.setdefault(place.parent_id, self._keys[node_id])


class Place(Struct, frozen=True, gc=False):
    parent_id: int
    start: int
    end: int

"""The nodes of the Rust tree core, which is what servers run."""

from contextlib import AbstractContextManager
from typing import Any

from msgspec import Struct

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import FULL, STATE
from slotsim.backend.sglang.census.rust_locks import STDERR, STDOUT, RustLocks
from slotsim.backend.sglang.census.tree import Node, UnifiedTree
from slotsim.backend.sglang.machine import nothing
from slotsim.backend.sglang.model.storage import Array, on_host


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

    def lock_count(self, node: Node, component: int, implied: int) -> int | None:
        if component == STATE and implied and STATE in node.slots:
            return implied if self._locks.is_state_locked(node.id) else 0
        return self._kv_counts.get(node.id) if component == FULL else None

    def quiet(self) -> AbstractContextManager[object]:
        return self._locks.output.diverted(STDOUT, STDERR)

    def note_insert(self, params: Any, result: Any) -> None:
        self._survey()
        self._note_key(result.last_device_node, params.key.token_ids[: len(params.key)])

    def _note_key(self, node_id: int, key: Any) -> None:
        while node_id in self._places:
            self._keys[node_id] = key
            node_id = self._places[node_id].parent_id

    def note_eviction(self) -> None:
        self._survey()

    def nodes(self) -> list[Node]:
        values = self._survey()
        if sum(map(len, values.values())) != self._core.total_size()[0]:
            raise source.unknown_layout("its Rust tree core does not number its nodes in order")
        found: list[Node] = []
        indices: dict[int, int] = {}
        self._kv_counts = self._locks.kv_counts() if self._places else {}
        for node_id, place in self._places.items():
            slots = {FULL: values[node_id]}
            for component in self.components.keys() - {FULL}:
                value = self._core.get_component_device_value(node_id, self.components[component])
                if value is not None:
                    slots[component] = on_host(value)
            indices[node_id] = len(found)
            tokens = self._tokens(node_id, self._keys[node_id][place.start : place.end])
            found.append(Node(node_id, indices.get(place.parent_id, -1), tokens, slots, None))
        self._forget_keys(len(found))
        return found

    def _survey(self) -> dict[int, Array]:
        """Bring the places up to date, and give each living node's KV slots."""
        if self._root_id != self.root_id():  # A flush.
            self._root_id = self._newest_id = self.root_id()
        values = {node_id: self._slots(node_id) for node_id in self._places}
        while (slots := self._slots(self._newest_id + 1)) is not None:
            self._newest_id += 1
            values[self._newest_id] = slots
        living = {node_id: slots for node_id, slots in values.items() if slots is not None}
        if living.keys() != self._places.keys():
            self._place(living)
        return living

    def _slots(self, node_id: int) -> Array | None:
        try:
            return on_host(self._core.get_component_device_value(node_id, self.components[FULL]))
        except KeyError:
            return None

    def _place(self, living: dict[int, Array]) -> None:
        paths = {
            node_id: on_host(self._core.collect_full_device_indices(node_id, self._root_id))
            for node_id in living
        }
        by_end = {(len(path), path[-1]): node_id for node_id, path in paths.items()}
        places = {}
        for node_id, path in sorted(paths.items(), key=lambda item: len(item[1])):
            start = len(path) - len(living[node_id])
            parent_id = by_end[start, path[start - 1]] if start else self._root_id
            places[node_id] = Place(parent_id, start, len(path))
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

"""The radix tree's nodes, in one shape for each kind of tree that SGLang has."""

from typing import Any

from msgspec import Struct

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import FULL, STATE, WINDOW
from slotsim.backend.sglang.model.storage import Array, on_host


class Node(Struct, frozen=True, gc=False):
    id: int
    parent: int
    """An earlier index in the list of nodes, or -1 under the root."""
    tokens: tuple[int, ...]
    slots: dict[int, Array]
    """By component, for those that it has."""
    lock_counts: dict[int, int] | None
    """By component. None where the tree does not show them."""
    window_mark: object = None


class Tree:
    """With the radix cache disabled there are no nodes. The other kinds of tree add theirs."""

    core = "python"
    unchecked: tuple[str, ...] = ()

    def __init__(self, cache: Any) -> None:
        self.cache = cache

    def root_id(self) -> int:
        return 0

    def nodes(self) -> list[Node]:
        """Every node but the root, parents first."""
        return []

    def sizes(self, component: int) -> tuple[int, int]:
        """The engine's own totals of unlocked and of locked slots."""
        return self.cache.evictable_size(), self.cache.protected_size()

    def note_insert(self, params: Any, result: Any) -> None:
        """SGLang has inserted a key."""

    def note_eviction(self) -> None:
        """SGLang is about to evict."""


class LinkedTree(Tree):
    """`RadixCache`: Python nodes with keys and values only."""

    def root_id(self) -> int:
        root_id: int = self.cache.root_node.id
        return root_id

    def nodes(self) -> list[Node]:
        found: list[Node] = []
        stack = [(child, -1) for child in self.cache.root_node.children.values()]
        while stack:
            node, parent = stack.pop()
            stack += [(child, len(found)) for child in node.children.values()]
            found.append(self._read(node, parent, tuple(node.key.token_ids)[: len(node.key)]))
        return found

    def _read(self, node: Any, parent: int, tokens: tuple[int, ...]) -> Node:
        return Node(node.id, parent, tokens, {FULL: on_host(node.value)}, {FULL: node.lock_ref})


class UnifiedTree(LinkedTree):
    """`UnifiedRadixCache` on its Python core: each node has a value and a lock per component."""

    def __init__(self, cache: Any) -> None:
        super().__init__(cache)
        self.components = {int(component): component for component in cache.tree_components}
        if not set(self.components) <= {FULL, WINDOW, STATE}:
            raise source.unknown_layout(f"its tree has the components {cache.tree_components}")

    def sizes(self, component: int) -> tuple[int, int]:
        core, key = self.cache.tree_core, self.components[component]
        return core.component_evictable_size_[key], core.component_protected_size_[key]

    def _read(self, node: Any, parent: int, tokens: tuple[int, ...]) -> Node:
        slots, lock_counts, window_mark = {}, {}, None
        for component in self.components:
            data = node.component_data[component]
            lock_counts[component] = data.lock_ref
            if data.value is not None:
                slots[component] = on_host(data.value)
            if component == WINDOW:
                window_mark = data.metadata.get("uuid")
        return Node(node.id, parent, tokens, slots, lock_counts, window_mark)


class RustTree(UnifiedTree):
    """The Rust core answers for a node by its id, but lists neither its nodes nor their keys.

    Every node is on the path of some insert, so the inserts give both.
    """

    core = "rust"
    unchecked = (
        "each node's lock counts, which the Rust tree core does not expose "
        "(its locked totals of kv and mamba are compared with the holders')",
    )

    def __init__(self, cache: Any) -> None:
        super().__init__(cache)
        self._keys: dict[int, Any] = {}
        """For each node, the tokens of a path that runs through it."""
        binding = cache.tree_core._binding
        self._parent_of = getattr(binding, "parent_node_id", None)
        if self._parent_of is None:
            raise source.unknown_layout("its Rust tree core does not give a node's parent")

    def root_id(self) -> int:
        root_id: int = self.cache.tree_core.root_node_handle()
        return root_id

    def sizes(self, component: int) -> tuple[int, int]:
        core, key = self.cache.tree_core, self.components[component]
        return core.component_evictable_size(key), core.component_protected_size(key)

    def note_insert(self, params: Any, result: Any) -> None:
        if result.last_device_node is not None:
            self._keys[result.last_device_node] = params.key.token_ids[: len(params.key)]

    def note_eviction(self) -> None:
        # A split may have made a parent that is known only through a leaf which is about to go.
        self._parents()

    def nodes(self) -> list[Node]:
        core = self.cache.tree_core
        found: list[Node] = []
        places = {self.root_id(): (-1, 0)}
        for node_id, parent_id in self._parents().items():
            values = {
                component: core.get_component_device_value(node_id, key)
                for component, key in self.components.items()
            }
            slots = {key: on_host(value) for key, value in values.items() if value is not None}
            parent, start = places[parent_id]
            end = start + len(slots[FULL])
            places[node_id] = len(found), end
            found.append(Node(node_id, parent, tuple(self._keys[node_id][start:end]), slots, None))
        if sum(len(node.slots[FULL]) for node in found) != core.total_size()[0]:
            raise source.unknown_layout("its Rust tree core has nodes that no insert made")
        return found

    def _parents(self) -> dict[int, int]:
        """The parent of each living node, parents first."""
        root, parents, keys = self.root_id(), {}, {}
        for node_id, key in self._keys.items():
            path = []
            while node_id != root and node_id not in parents:
                try:
                    path.append((node_id, self._parent_of(node_id)))
                except KeyError:
                    break  # It was evicted.
                node_id = path[-1][1]
            for child, parent in reversed(path):
                parents[child], keys[child] = parent, key
        self._keys = keys
        return parents


def tree_of(scheduler: Any) -> Tree:
    cache = scheduler.tree_cache
    if source.is_a(cache, "StreamingSession"):
        cache = cache.inner
    if source.is_a(cache, "ChunkCache") or getattr(cache, "disable", False):
        return Tree(cache)
    if source.is_a(cache, "RadixCache"):
        return LinkedTree(cache)
    if source.is_a(cache, "UnifiedRadixCache"):
        if source.is_a(cache.tree_core, "UnifiedTreeCore"):
            return UnifiedTree(cache)
        if source.is_a(cache.tree_core, "RustUnifiedTreeCore"):
            return RustTree(cache)
        raise source.unknown_layout(f"its tree core is a {type(cache.tree_core).__name__}")
    raise source.unknown_layout(f"its prefix cache is a {type(cache).__name__}")

"""The radix tree's nodes, in one shape for each kind of tree that SGLang has."""

from array import array
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from msgspec import Struct

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import FULL, WINDOW, Holder, component_of
from slotsim.backend.sglang.model.storage import Views
from slotsim.invariants.snapshot import ID_BYTES

Slots = bytes
"""A copy of some int64 slot ids. Unlike arrays, two readings of these can be compared."""
_SPARE_VIEWS = 64

_BOOKS = (
    "queued_backups",
    "ongoing_write_through",
    "ongoing_load_back",
    "ongoing_backup",
    "ongoing_prefetch",
    "ongoing_buffer_load_back",
)


class HostSide(Struct, frozen=True, gc=False):
    """What a node has in the host cache. Each is by component."""

    slots: dict[int, Slots]
    lock_counts: dict[int, int]
    """Empty where the tree does not show them."""
    marks: dict[int, object] = {}


class Node(Struct, frozen=True, gc=False):
    """A copy of what was read, which no later step changes."""

    id: int
    parent: int
    """An earlier index in the list of nodes, or -1 under the root."""
    tokens: "array[int]"
    slots: dict[int, Slots]
    """By component, for those that it has."""
    lock_counts: dict[int, int]
    """By component, for those that the tree shows."""
    window_mark: object = None
    host: HostSide | None = None
    """None without a host cache."""


class Tree:
    """With the radix cache disabled there are no nodes. The other kinds of tree add theirs."""

    core = "python"
    shows_locks = True
    """Whether its latest reading had the nodes' lock counts."""
    unchecked: tuple[str, ...] = ()
    hidden_on_host: Collection[int] = ()
    """The components whose host slots it does not show."""

    def __init__(self, cache: Any) -> None:
        self.cache = cache
        self.enabled = not getattr(cache, "disable", True)
        self.has_host = getattr(cache, "cache_controller", None) is not None
        self._first_id = self.root_id()
        self._views = Views(_SPARE_VIEWS)
        self._inserted: list[Any] = []
        """The last node of each insert since the last reading."""

    def root_id(self) -> int:
        return 0

    def name_of(self, node_id: int) -> str:
        """SGLang numbers nodes through the life of its process, and a run must not show that."""
        return str(node_id - self._first_id)

    def nodes(self) -> list[Node]:
        """Every node but the root, parents first."""
        return []

    def some_nodes(self, node_ids: Collection[int]) -> list[Node]:
        """At least these and those newly inserted, with their ancestors. Parents come first."""
        return self.nodes()

    def id_of(self, name: str) -> int:
        return int(name) + self._first_id

    def sizes(self, component: int) -> tuple[int, int]:
        """The engine's own totals of unlocked and of locked slots."""
        return self.cache.evictable_size(), self.cache.protected_size()

    def asked_lock_counts(
        self, nodes: Sequence[Node], component: int, lockers: Mapping[int, Sequence[str]]
    ) -> dict[int, int]:
        """By node id, the counts that the nodes do not show but that their lockers lead to."""
        return {}

    def window_locked(self, nodes: Sequence[Node], holders: Sequence[Holder]) -> tuple[int, int]:
        """The least and the most window slots that the holders' locks can cover.

        A lock must cover the window that ends at its node, and cannot leave the path to the root.
        """
        by_id = {node.id: index for index, node in enumerate(nodes)}
        needed: dict[int, int] = {}
        for holder in holders:
            receipt = holder.receipt
            if receipt is None or WINDOW in receipt.skipped_components:
                continue
            index, rest = by_id.get(receipt.node_id, -1), self.cache.sliding_window_size
            while index >= 0:
                node = nodes[index]
                is_skipped = node.id in receipt.skipped_nodes.get(WINDOW, ())
                needed[index] = max(needed.get(index, 0), 0 if is_skipped else rest)
                index, rest = node.parent, rest - len(node.tokens)
        sizes = {index: len(nodes[index].slots.get(WINDOW, b"")) // ID_BYTES for index in needed}
        return sum(min(sizes[index], needed[index]) for index in needed), sum(sizes.values())

    def transfers(self) -> list[tuple[str, object]]:
        """Each copy and store call that it has not seen the end of, as its book and its key."""
        books = _BOOKS if self.has_host else ()
        owners = (self.cache, getattr(self.cache, "buffer_pipeline", None))
        return [(book, key) for each in owners for book in books for key in getattr(each, book, ())]

    def quiet(self) -> AbstractContextManager[object]:
        """Keep what the tree's compiled code prints, if it has any, out of the user's terminal."""
        return nullcontext()

    def note_insert(self, params: Any, result: Any) -> None:
        """SGLang has inserted a key."""

    def note_eviction(self) -> None:
        """SGLang is about to evict."""

    def _copy(self, ids: Any) -> Slots:
        return self._views.of(ids).tobytes()

    def _keep_views_for(self, node_count: int) -> None:
        self._views.most = 8 * node_count + _SPARE_VIEWS


class LinkedTree(Tree):
    """`RadixCache` and `HiRadixCache`: Python nodes with keys and values only."""

    def __init__(self, cache: Any) -> None:
        super().__init__(cache)
        self._seen: dict[int, Any] = {}

    def root_id(self) -> int:
        root_id: int = self.cache.root_node.id
        return root_id

    def nodes(self) -> list[Node]:
        found: list[Node] = []
        self._seen, self._inserted = {}, []
        stack = [(child, -1) for child in self.cache.root_node.children.values()]
        while stack:
            node, parent = stack.pop()
            for child in node.children.values():
                stack.append((child, len(found)))
            found.append(self._see(node, parent))
        self._keep_views_for(len(found))
        return found

    def some_nodes(self, node_ids: Collection[int]) -> list[Node]:
        inserted, self._inserted = self._inserted, []
        found: list[Node] = []
        indices = {self.root_id(): -1}
        for node in (*inserted, *sorted(set(node_ids) - indices.keys())):
            node, path = self._find(node) if isinstance(node, int) else node, []
            while node is not None and node.id not in indices and self._is_attached(node):
                path.append(node)
                node = node.parent
            for each in reversed(path) if node is not None and node.id in indices else ():
                indices[each.id] = len(found)
                found.append(self._see(each, indices[each.parent.id]))
        return found

    def note_insert(self, params: Any, result: Any) -> None:
        self._inserted.append(getattr(result, "last_device_node", None))

    def _find(self, node_id: int) -> Any:
        """One that a split has made since the last reading is found above the lower half."""
        if node_id not in self._seen:
            parents = [node.parent for node in self._seen.values() if node.parent is not None]
            self._seen |= {parent.id: parent for parent in parents}
        return self._seen.get(node_id)

    def _is_attached(self, node: Any) -> bool:
        return node.parent is not None and node in reversed(node.parent.children.values())

    def _see(self, node: Any, parent: int) -> Node:
        self._seen[node.id] = node
        return self._read(node, parent, node.key.token_ids[: len(node.key)])

    def _read(self, node: Any, parent: int, tokens: "array[int]") -> Node:
        if not self.has_host:
            return Node(
                node.id, parent, tokens, {FULL: self._copy(node.value)}, {FULL: node.lock_ref}
            )
        slots, host_slots = (
            {} if ids is None else {FULL: self._copy(ids)} for ids in (node.value, node.host_value)
        )
        host = HostSide(host_slots, {FULL: node.host_ref_counter})
        return Node(node.id, parent, tokens, slots, {FULL: node.lock_ref}, None, host)


class UnifiedTree(LinkedTree):
    """`UnifiedRadixCache` on its Python core: each node has a value and a lock per component."""

    def __init__(self, cache: Any) -> None:
        super().__init__(cache)
        self.components = {component_of(key): key for key in cache.tree_components}
        """SGLang's key for each."""
        is_stray = WINDOW in self.components and not cache.supports_swa()
        if is_stray or len(self.components) < len(cache.tree_components):
            raise source.unknown_layout(f"its tree has the components {cache.tree_components}")

    def sizes(self, component: int) -> tuple[int, int]:
        core, key = self.cache.tree_core, self.components[component]
        return core.component_evictable_size_[key], core.component_protected_size_[key]

    def _find(self, node_id: int) -> Any:
        try:
            return self.cache.tree_core.node_by_id(node_id)
        except KeyError:
            return None

    def _is_attached(self, node: Any) -> bool:
        return node.parent is not None and self._find(node.id) is node

    def _read(self, node: Any, parent: int, tokens: "array[int]") -> Node:
        slots, lock_counts, window_mark = {}, {}, None
        for component, key in self.components.items():
            data = node.component_data[key]
            lock_counts[component] = data.lock_ref
            if data.value is not None:
                slots[component] = self._copy(data.value)
            if component == WINDOW:
                window_mark = data.metadata.get("uuid")
        host = self._host_side(node) if self.has_host else None
        return Node(node.id, parent, tokens, slots, lock_counts, window_mark, host)

    def _host_side(self, node: Any) -> HostSide:
        side = HostSide({}, {}, {})
        for component, key in self.components.items():
            data = node.component_data[key]
            side.lock_counts[component] = data.host_lock_ref
            side.marks[component] = data.metadata.get("host_uuid")
            if data.host_value is not None:
                side.slots[component] = self._copy(data.host_value)
        return side

"""The radix tree of cached prefixes, and its locks. It owns slots, but never draws or frees one."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from slotsim.backend.builtin.config import Settings
from slotsim.backend.builtin.memory import Slots

Key = tuple[str | None, tuple[int, ...]]


@dataclass(eq=False, slots=True)
class Node:
    name: str
    parent: "Node | None"
    tokens: tuple[int, ...]
    depth: int
    """The length of the prefix that ends here."""
    pages: Slots
    has_window: bool = False
    """The node also owns the `swa` pages that its `kv` pages lead to."""
    state: Slots | None = None
    """The Mamba state after exactly `depth` tokens."""
    page_locks: int = 0
    window_locks: int = 0
    state_locks: int = 0
    last_used: int = 0
    evicted: bool = False
    salt: str | None = None
    children: dict[Key, "Node"] = field(default_factory=dict)
    """By their salt and the tokens of their first page."""

    @property
    def start(self) -> int:
        return self.depth - len(self.tokens)

    @property
    def is_unlocked_leaf(self) -> bool:
        return not self.children and self.page_locks == 0

    def path(self, down_from: int = 0) -> Iterator["Node"]:
        """This node and its ancestors, as far as they lie deeper than `down_from`."""
        node = self
        while node.parent is not None and node.depth > down_from:
            yield node
            node = node.parent


@dataclass(slots=True)
class PrefixLock:
    """One holder's locks: all the pages down to `node`, the last window of them, and its state."""

    node: Node
    window_start: int
    has_state: bool


class Tree:
    def __init__(self, settings: Settings, nothing: Slots, letter: str = "n") -> None:
        self.settings = settings
        self.root = Node("root", None, (), 0, nothing)
        self.evictable_pages = 0
        self.evictable_states = 0
        self.touched: dict[str, Node] = {}
        """Those made or locked since a census last took them. The engine never reads it."""
        self._clock = itertools.count(1)
        self._names = (f"{letter}{number}" for number in itertools.count(1))

    def nodes(self) -> list[Node]:
        """Every node but the root, parents first."""
        nodes = list(self.root.children.values())
        for node in nodes:
            nodes += node.children.values()
        return nodes

    def is_attached(self, node: Node) -> bool:
        return node.parent is not None and node.parent.children.get(self._key(node)) is node

    def descend(self, node: Node, tokens: Sequence[int], depth: int, salt: str | None) -> Node:
        """Follow `tokens` from `node`, in whole pages, to `depth` or as far as they match."""
        page_size = self.settings.page_size
        while node.depth + page_size <= depth:
            child = node.children.get((salt, tuple(tokens[node.depth : node.depth + page_size])))
            if child is None:
                break
            shared = _shared_length(child.tokens, tokens[node.depth : min(depth, child.depth)])
            node = self._split(child, node.depth + shared // page_size * page_size)
        return node

    def add(
        self,
        parent: Node,
        tokens: Sequence[int],
        pages: Slots,
        salt: str | None,
        *,
        has_window: bool,
    ) -> Node:
        """A new leaf, which owns `pages` from now on."""
        name = next(self._names)
        node = Node(name, parent, tuple(tokens), parent.depth + len(tokens), pages, has_window)
        node.salt = salt
        parent.children[self._key(node)] = self.touched[name] = node
        self.evictable_pages += len(pages)
        return node

    def remove(self, leaf: Node) -> None:
        assert leaf.parent is not None
        del leaf.parent.children[self._key(leaf)]
        leaf.evicted = True
        self.evictable_pages -= len(leaf.pages)
        self.evictable_states -= leaf.state is not None

    def offer_state(self, node: Node, state: Slots) -> bool:
        """Take the state unless the node has one. If this says no, it is still the caller's."""
        if node.state is not None:
            return False
        node.state = state
        self.evictable_states += 1
        return True

    def take_state(self, node: Node) -> Slots:
        state, node.state = node.state, None
        self.evictable_states -= 1
        return state

    def clear(self) -> None:
        self.root.children.clear()
        self.evictable_pages = self.evictable_states = 0

    def lock(self, node: Node) -> PrefixLock:
        self.touched[node.name] = node
        window_start = node.depth
        if "swa" in self.settings.sim.pools:
            window_start = self.settings.window_start(node.depth)
            for held in list(node.path(window_start)):
                # With a node ending there, later splits lie wholly inside the lock or outside it.
                if held.start < window_start:
                    self._split(held, window_start)
                held.window_locks += 1
        now = next(self._clock)
        for held in node.path():
            if held.page_locks == 0:
                self.evictable_pages -= len(held.pages)
            held.page_locks += 1
            held.last_used = now
        if node.state is not None:
            self.evictable_states -= node.state_locks == 0
            node.state_locks += 1
        return PrefixLock(node, window_start, has_state=node.state is not None)

    def unlock(self, lock: PrefixLock) -> None:
        self.unlock_state(lock)
        for held in lock.node.path(lock.window_start):
            held.window_locks -= 1
        for held in lock.node.path():
            held.page_locks -= 1
            if held.page_locks == 0:
                self.evictable_pages += len(held.pages)

    def unlock_state(self, lock: PrefixLock) -> None:
        """Release this holder's lock on the state, once, and keep its locks on the pages."""
        if lock.has_state:
            lock.has_state = False
            lock.node.state_locks -= 1
            self.evictable_states += lock.node.state_locks == 0

    def _split(self, node: Node, depth: int) -> Node:
        """The node that ends at `depth`. The lower half keeps the state, and its identity."""
        if depth == node.depth:
            return node
        assert node.parent is not None
        token_count = depth - node.start
        page_count = token_count // self.settings.page_size
        upper = Node(
            next(self._names),
            node.parent,
            node.tokens[:token_count],
            depth,
            node.pages[:page_count],
            has_window=node.has_window,
            page_locks=node.page_locks,
            window_locks=node.window_locks,
            last_used=node.last_used,
            salt=node.salt,
        )
        node.parent.children[self._key(upper)] = self.touched[upper.name] = upper
        node.parent = upper
        node.tokens, node.pages = node.tokens[token_count:], node.pages[page_count:]
        upper.children[self._key(node)] = node
        return upper

    def _key(self, node: Node) -> Key:
        return node.salt, node.tokens[: self.settings.page_size]


def _shared_length(ours: Sequence[int], theirs: Sequence[int]) -> int:
    differences = itertools.compress(itertools.count(), map(operator.ne, ours, theirs))
    return next(differences, min(len(ours), len(theirs)))

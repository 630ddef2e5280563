"""Who owns a page of keys and values: a request its tail, and the tree every cached prefix."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from slotsim.backend.builtin.memory import Slots
from slotsim.backend.builtin.pool import Pool
from slotsim.backend.builtin.request import Holding
from slotsim.backend.builtin.tree import Node, Tree


class Pages:
    """Full attention: the `kv` pool alone."""

    def __init__(self, tree: Tree, kv: Pool) -> None:
        self.tree = tree
        self.kv = kv
        self.pools = [kv]
        self.settings = tree.settings
        self.memory = kv.memory
        self.journal = kv.journal

    @property
    def room(self) -> int:
        return self.kv.available + self.tree.evictable_pages

    def index(self, depth: int) -> int:
        return depth // self.settings.page_size

    def missing(self, holding: Holding, length: int) -> int:
        """How many more pages it needs to hold `length` tokens."""
        return max(0, self.settings.pages_for(length) - len(holding.pages))

    def can_resume(self, node: Node) -> bool:
        return True

    def borrow(self, holding: Holding, node: Node) -> None:
        """Lock the prefix that ends at `node`, in place of the last, and use the tree's pages."""
        old_lock, holding.lock = holding.lock, self.tree.lock(node)
        self.tree.unlock(old_lock)
        prefix = [ancestor.pages for ancestor in node.path()][::-1]
        tail = holding.pages[self.index(max(node.depth, old_lock.node.depth)) :]
        holding.pages = self.memory.join([*prefix, tail])
        holding.first_window = self.index(node.depth)

    def grow(self, holding: Holding, length: int) -> None:
        if count := self.missing(holding, length):
            holding.pages = self.memory.join([holding.pages, self.draw(count)])

    def draw(self, count: int) -> Slots:
        return self.kv.alloc(count)

    def windows(self, holding: Holding) -> Slots | None:
        return None

    def slide(self, holding: Holding) -> None:
        """Free what has left the attention window. With full attention nothing does."""

    def donate(self, holding: Holding, tokens: Sequence[int], depth: int) -> Node:
        """Offer the request's own pages down to `depth`. It must `borrow` the result next."""
        return self.insert(holding, tokens, holding.lock.node, depth)

    def insert(
        self, holding: Holding, tokens: Sequence[int], above: Node, depth: int, window: bool = False
    ) -> Node:
        """Cache the tokens between `above` and `depth`, and return the node that ends there.

        the tree has them already    the request's pages -> free
        it does not                  the request's pages -> a new leaf
        """
        node = self.tree.descend(above, tokens, depth, holding.salt)
        self.journal.reach("donation-duplicate-pages", node is not above)
        self.kv.free(holding.pages[self.index(above.depth) : self.index(node.depth)])
        if node.depth == depth:
            return node
        pages = holding.pages[self.index(node.depth) : self.index(depth)]
        return self.tree.add(
            node, tokens[node.depth : depth], pages, holding.salt, has_window=window
        )

    def release(self, holding: Holding) -> None:
        """Free its own pages. Those that it borrowed are only unlocked."""
        self.kv.free(holding.pages[self.index(holding.lock.node.depth) :])
        self.tree.unlock(holding.lock)

    def reclaim(self, node: Node) -> None:
        self.kv.free(node.pages)

    @contextmanager
    def free_group(self) -> Iterator[None]:
        """Queue the frees of several requests, to reach each free list in one piece."""
        for pool in self.pools:
            pool.open_free_group()
        yield
        for pool in self.pools:
            pool.close_free_group()


class WindowPages(Pages):
    """Sliding-window attention. Whoever owns a `kv` page owns the `swa` page that it maps to.

    Only the last window of a sequence is needed, so an owner may free its `swa` pages early.
    """

    def __init__(self, tree: Tree, kv: Pool, swa: Pool) -> None:
        super().__init__(tree, kv)
        self.swa = swa
        self.pools = [kv, swa]

    def can_resume(self, node: Node) -> bool:
        return all(above.has_window for above in node.path(self.settings.window_start(node.depth)))

    def draw(self, count: int) -> Slots:
        pages = super().draw(count)
        self.memory.map_windows(pages, self.swa.alloc(count))
        return pages

    def windows(self, holding: Holding) -> Slots | None:
        return self.memory.windows_of(holding.pages)

    def free_windows(self, pages: Slots) -> None:
        # The mapping is read now, even inside a free group: by the flush it may have changed.
        self.swa.free(self.memory.windows_of(pages))

    def slide(self, holding: Holding) -> None:
        depth = self.index(holding.settled) * self.settings.page_size
        first_window = self.index(self.settings.window_start(depth))
        if first_window > holding.first_window:
            self.free_windows(holding.pages[holding.first_window : first_window])
            holding.first_window = first_window
            self.journal.reach("window-freed")

    def donate(self, holding: Holding, tokens: Sequence[int], depth: int) -> Node:
        """Offer the pages behind the window, then those in it. Where the tree has the latter:

        its node has a window        the request's swa pages -> free
        it has none                  the request's swa pages -> the node
        """
        self.slide(holding)
        window_start = holding.first_window * self.settings.page_size
        above = self.insert(holding, tokens, holding.lock.node, window_start)
        for node in self.tree.descend(above, tokens, depth, holding.salt).path(window_start):
            duplicates = holding.pages[self.index(node.start) : self.index(node.depth)]
            if node.has_window:
                self.free_windows(duplicates)
            else:
                self.memory.map_windows(node.pages, self.memory.windows_of(duplicates))
                node.has_window = True
                self.journal.reach("window-remap")
        return self.insert(holding, tokens, above, depth, window=True)

    def release(self, holding: Holding) -> None:
        self.free_windows(holding.pages[holding.first_window :])
        super().release(holding)

    def reclaim(self, node: Node) -> None:
        if node.has_window:
            self.free_windows(node.pages)
        super().reclaim(node)

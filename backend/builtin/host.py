"""The host tier: a second tree, whose pools are in host memory. No request borrows from it.

A copy hands nothing over. Each tree draws slots for itself, and owns them from the launch:

write-through    host: free -> tree      device: stays the tree's
load-back        device: free -> tree    host: stays the tree's

So the device evicts as it would with no host tier, and the host evicts only to make room.
"""

from collections.abc import Sequence

from slotsim.backend.builtin.config import Settings
from slotsim.backend.builtin.copies import Copies, End
from slotsim.backend.builtin.memory import Cargo, Memory, Slots
from slotsim.backend.builtin.pool import Pool
from slotsim.backend.builtin.tree import Node, Tree


class Tier:
    """A tree, and the pools from which it draws what a copy will fill."""

    def __init__(self, tree: Tree, kv: Pool, states: Pool | None) -> None:
        self.tree = tree
        self.kv = kv
        self.states = states
        self.memory: Memory = kv.memory

    def pages_between(self, above: Node, depth: int) -> int:
        return self.tree.settings.pages_for(depth - above.depth)

    def lacks_state(self, above: Node, depth: int) -> bool:
        return self.states is not None and (above.depth < depth or above.state is None)

    def receive(self, above: Node, tokens: Sequence[int], depth: int, salt: str | None) -> End:
        """Draw what the tree lacks between `above` and `depth`, and cache it, still unfilled."""
        node, pages, states = above, self.memory.nothing, self.memory.nothing
        if page_count := self.pages_between(above, depth):
            pages = self.kv.alloc(page_count)
            node = self.tree.add(above, tokens[above.depth : depth], pages, salt, has_window=False)
        if self.states is not None and node.state is None:
            states = self.states.alloc()
            self.tree.offer_state(node, states)
        return End(self.tree, node, Cargo(pages, states))

    def send(self, node: Node, wanted: Cargo) -> End:
        """As many of the last pages down to `node` as the other end has drawn, and its state."""
        pages: Slots = self.memory.join([each.pages for each in node.path()][::-1])
        states = node.state if len(wanted.states) else self.memory.nothing
        return End(self.tree, node, Cargo(pages[len(pages) - len(wanted.pages) :], states))


class Host(Tier):
    def __init__(self, settings: Settings, device: Tier, copies: Copies) -> None:
        self.journal = journal = device.kv.journal
        memory = device.memory.host
        kv = Pool("host-kv", settings.page_count, memory, journal)
        states = device.states and Pool("host-mamba", settings.state_count, memory, journal)
        super().__init__(Tree(settings, memory.nothing, "h"), kv, states)
        self.device = device
        self.copies = copies

    def write_through(self, node: Node, tokens: Sequence[int], salt: str | None) -> None:
        """Copy what the host lacks of a prefix that the device has just cached, if it fits."""
        above = self.tree.descend(self.tree.root, tokens, node.depth, salt)
        page_count = self.pages_between(above, node.depth)
        state_count = int(self.lacks_state(above, node.depth))
        if not page_count and not state_count:
            return
        if not self.make_room(above, page_count, state_count):
            self.journal.reach("host-full")
            return
        target = self.receive(above, tokens, node.depth, salt)
        self.copies.write(self.device.send(node, target.cargo), target)
        self.journal.reach("write-through")

    def longest_prefix(self, tokens: Sequence[int], most: int, salt: str | None) -> Node:
        path = self.tree.descend(self.tree.root, tokens, most, salt).path()
        usable = (node for node in path if self.states is None or node.state is not None)
        return next(usable, self.tree.root)

    def load_back(self, node: Node, above: Node, tokens: Sequence[int]) -> None:
        """Copy the prefix down to the host's `node`, of which the device has as far as `above`."""
        target = self.device.receive(above, tokens, node.depth, node.salt)
        self.copies.load(target, self.send(node, target.cargo))
        self.journal.reach("load-back")
        self.journal.reach("load-back-state", len(target.cargo.states))

    def make_room(self, above: Node, page_count: int, state_count: int) -> bool:
        """Evict leaves, least recently used first, until both pools can give so many."""
        lock = self.tree.lock(above)
        fits = page_count <= self.kv.available + self.tree.evictable_pages
        while fits and not self.has_room(page_count, state_count):
            fits = self.evict_oldest()
        self.tree.unlock(lock)
        return fits

    def free_up(self, pool_name: str, count: int) -> None:
        """Evict for so many more free slots of one pool, as far as any leaf is unlocked."""
        pool = self.states if pool_name == "host-mamba" and self.states else self.kv
        wanted = pool.available + count
        while pool.available < wanted and self.evict_oldest():
            pass

    def has_room(self, page_count: int, state_count: int) -> bool:
        free_states = self.states.available if self.states else 0
        return page_count <= self.kv.available and state_count <= free_states

    def evict_oldest(self) -> bool:
        """Whether there was a leaf to evict."""
        leaves = [node for node in self.tree.nodes() if node.is_unlocked_leaf]
        if not leaves:
            return False
        leaf = min(leaves, key=lambda leaf: leaf.last_used)
        self.kv.free(leaf.pages)
        if self.states is not None and leaf.state is not None:
            self.states.free(leaf.state)
        self.tree.remove(leaf)
        self.journal.reach("eviction-host")
        return True

    def flush(self) -> None:
        self.tree.clear()
        for pool in filter(None, (self.kv, self.states)):
            pool.rebuild()

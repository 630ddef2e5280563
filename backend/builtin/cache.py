"""The pools and the tree together, and the stations that take slots back: evict, flush, drop."""

import heapq
from collections.abc import Iterable

from slotsim.backend.builtin.config import Settings
from slotsim.backend.builtin.copies import Copies, DeviceStream
from slotsim.backend.builtin.host import Host, Tier
from slotsim.backend.builtin.journal import Journal, Steps
from slotsim.backend.builtin.memory import Memory
from slotsim.backend.builtin.pages import Pages, WindowPages
from slotsim.backend.builtin.parts import Parts
from slotsim.backend.builtin.pool import Pool
from slotsim.backend.builtin.request import Holding, Session
from slotsim.backend.builtin.states import STRATEGIES, States
from slotsim.backend.builtin.tree import Node, Tree
from slotsim.scenarios.events import on_device


class Cache:
    def __init__(
        self,
        settings: Settings,
        memory: Memory,
        journal: Journal,
        parts: Parts,
        stream: DeviceStream,
    ) -> None:
        self.settings = settings
        self.memory = memory
        self.journal = journal
        self.tree = tree = parts[Tree](settings, memory.nothing)
        sizes = {
            "kv": settings.page_count,
            "mamba": settings.state_count,
            "checkpoint": settings.checkpoint_count,
            "swa": settings.page_count if "swa" in settings.sim.pools else 0,
            "req": settings.row_count,
        }
        self.pools = pools = {
            name: parts[Pool](name, size, memory, journal) for name, size in sizes.items() if size
        }
        self.rows = pools["req"]
        self.pages = (
            parts[WindowPages](tree, pools["kv"], pools["swa"])
            if "swa" in pools
            else parts[Pages](tree, pools["kv"])
        )
        self.states: States | None = None
        if settings.strategy is not None:
            strategy = parts[STRATEGIES[settings.strategy]]
            self.states = strategy(tree, pools["mamba"], pools.get("checkpoint"))
        self.copies = parts[Copies](stream, journal)
        self.host: Host | None = None
        if settings.host is not None:
            device = Tier(tree, pools["kv"], pools.get("mamba"))
            self.host = parts[Host](settings.host, device, self.copies)

    def hold(self, session: Session | None, salt: str | None) -> Holding:
        """A new holding: a row, and nothing else yet."""
        lock = self.tree.lock(self.tree.root)
        holding = Holding(self.rows.alloc(), lock, self.memory.nothing, session, salt)
        if session is not None:
            session.holding = holding
        return holding

    def release(self, holding: Holding) -> None:
        """Give everything back and cache nothing. A session keeps its history, to compute again."""
        if self.states is not None:
            self.states.release(holding)
        self.pages.release(holding)
        self.rows.free(holding.row)
        if holding.session is not None:
            holding.session.holding = None

    def make_room(self, pool: Pool, count: int) -> Steps[None]:
        """Evict until `pool` can give `count` slots, as far as the tree has any of them."""
        in_tree = pool is self.pages.kv or (self.states and pool is self.states.cached_pool)
        if in_tree and count > pool.available:
            tree = self.tree
            evictable = tree.evictable_pages if pool is self.pages.kv else tree.evictable_states
            if count > pool.available + evictable:
                yield from self.copies.finish()
            yield from self.evict(pool.name, count - pool.available)

    def evict(self, pool: str, count: int, *, injected: bool = False) -> Steps[None]:
        """Least recently used first, and never what is locked."""
        if pool == "kv":
            self.evict_leaves(count)
        elif pool == "swa":
            self.evict_windows(count)
        elif self.host is not None and pool != on_device(pool):
            self.host.free_up(pool, count)
        else:
            self.evict_states(count)
        yield self.journal.step("evict", (), pool, injected=injected)

    def evict_session(self, holding: Holding) -> Steps[None]:
        """The last resort, when nothing else can move."""
        self.release(holding)
        yield self.journal.step("evict", (), "session")

    def evict_leaves(self, page_count: int) -> None:
        nodes = self.tree.nodes()
        order = {node: (node.last_used, index, node) for index, node in enumerate(nodes)}
        leaves = sorted(order[node] for node in nodes if node.is_unlocked_leaf)
        while leaves and page_count > 0:
            leaf = heapq.heappop(leaves)[-1]
            page_count -= len(leaf.pages)
            self.evict_leaf(leaf)
            if leaf.parent in order and leaf.parent.is_unlocked_leaf:
                heapq.heappush(leaves, order[leaf.parent])

    def evict_leaf(self, leaf: Node) -> None:
        self.reclaim(leaf)
        self.tree.remove(leaf)
        self.journal.reach("eviction-kv")
        self.journal.reach("eviction-mamba", leaf.state is not None)

    def evict_states(self, count: int) -> None:
        assert self.states is not None
        unlocked = (n for n in self.tree.nodes() if n.state is not None and n.state_locks == 0)
        for node in _oldest_first(unlocked)[:count]:
            if node.is_unlocked_leaf:
                self.evict_leaf(node)
            else:
                # Its pages still serve the nodes below it, or a request.
                self.states.cached_pool.free(self.tree.take_state(node))
                self.journal.reach("eviction-mamba")
                self.journal.reach("stateless-inner-node")

    def evict_windows(self, page_count: int) -> None:
        assert isinstance(self.pages, WindowPages)
        unlocked = (n for n in self.tree.nodes() if n.has_window and n.window_locks == 0)
        for node in _oldest_first(unlocked):
            if page_count <= 0:
                break
            page_count -= len(node.pages)
            self.pages.free_windows(node.pages)
            node.has_window = False
            self.journal.reach("eviction-swa")

    def reclaim(self, node: Node) -> None:
        """Free all that a node owns."""
        self.pages.reclaim(node)
        if self.states is not None and node.state is not None:
            self.states.cached_pool.free(node.state)

    def flush(self, sessions: Iterable[Holding]) -> Steps[None]:
        """Forget the tree and rebuild the pools. No request is running."""
        yield from self.copies.finish()
        for holding in sessions:
            self.release(holding)
        self.tree.clear()
        for pool in self.pools.values():
            pool.rebuild()
        if self.host is not None:
            self.host.flush()
        self.journal.reach("flush")
        yield self.journal.step("flush")

    def drop(self, sessions: Iterable[Holding]) -> Steps[None]:
        """Forget the tree and keep the pools, so each slot must be freed exactly once."""
        yield from self.copies.finish()
        nodes = self.tree.nodes()
        self.evict_leaves(self.tree.evictable_pages)
        self.reclaim_rest(nodes)
        for holding in sessions:
            self.release(holding)
        self.tree.clear()
        self.journal.reach("drop")
        yield self.journal.step("drop", injected=True)

    def reclaim_rest(self, nodes: list[Node]) -> None:
        """Free the nodes that sessions had locked. The others' slots are free already."""
        for node in nodes:
            if not node.evicted:
                self.reclaim(node)


def _oldest_first(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: node.last_used)

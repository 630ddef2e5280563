"""Who owns a Mamba state, under each of the three strategies.

A state is valid only at the depth where it was taken, so a request can donate only where it has
one. The tree refuses a state when the node has one already. Exactly one side keeps the slot.
"""

from slotsim.backend.builtin.memory import Slots
from slotsim.backend.builtin.pool import Pool
from slotsim.backend.builtin.request import Entry, Holding
from slotsim.backend.builtin.tree import Node, Tree


class States:
    """What the strategies share."""

    draws_at_finish = False
    """Whether the last donation, like those before it, needs a slot to be drawn."""

    def __init__(self, tree: Tree, pool: Pool, checkpoints: Pool | None) -> None:
        self.tree = tree
        self.pool = pool
        self.cached_pool = checkpoints or pool
        """Where the tree's states live, and so the pool that a free of one must reach."""
        self.int8 = checkpoints is not None
        self.settings = tree.settings
        self.memory = pool.memory
        self.journal = pool.journal

    def missing(self, holding: Holding) -> int:
        """How many slots `equip` will draw."""
        return int(holding.state is None)

    def equip(self, holding: Holding) -> None:
        if holding.state is None:
            holding.state = self.pool.alloc()

    def track(self, holding: Holding, depth: int) -> Slots | None:
        """The slot in which the forward being planned is to keep a checkpoint, if any."""
        return None

    def settle(self, holding: Holding) -> None:
        """The host has seen another forward's results."""

    def checkpoint(self, holding: Holding) -> Entry | None:
        """The deepest state that it could donate."""
        raise NotImplementedError

    def donate_running(self, holding: Holding, checkpoint: Entry, node: Node) -> None:
        raise NotImplementedError

    def donate_finished(self, holding: Holding, checkpoint: Entry, node: Node) -> None:
        """Give the checkpoint or free it, and free every other slot."""
        raise NotImplementedError

    def donate_copy(self, checkpoint: Entry, node: Node) -> None:
        """Give the tree a slot drawn for it. The request keeps all of its own."""
        copy = self.cached_pool.alloc()
        self.memory.save_state(checkpoint.slot, copy)
        if not self.tree.offer_state(node, copy):
            self.cached_pool.free(copy)

    def release(self, holding: Holding, spare: Entry | None = None) -> None:
        """Free the request's slots, but for an entry whose slot the tree has taken."""
        if holding.state is not None:
            self.pool.free(holding.state)
        for entry in holding.ping_pong:
            if entry.filled and entry is not spare:
                self.pool.free(entry.slot)


class NoBuffer(States):
    """A request holds only its active slot."""

    def checkpoint(self, holding: Holding) -> Entry | None:
        # After a speculative overshoot the state has taken in tokens that were thrown away.
        if holding.length != holding.settled:
            return None
        return Entry(holding.state, depth=holding.length)

    def donate_running(self, holding: Holding, checkpoint: Entry, node: Node) -> None:
        self.donate_copy(checkpoint, node)

    def donate_finished(self, holding: Holding, checkpoint: Entry, node: Node) -> None:
        """accepted    active -> tree
        refused     active -> free
        """
        if not self.tree.offer_state(node, holding.state):
            self.pool.free(holding.state)


class ExtraBuffer(States):
    """A request also holds a ping-pong buffer, into which forwards copy checkpoints.

    With overlap it has two entries, so that the next forward can write one while the other waits
    to be donated.
    """

    draws_at_finish = True

    @property
    def tracking_slot_count(self) -> int:
        return 2 if self.settings.overlap else 1

    def missing(self, holding: Holding) -> int:
        return super().missing(holding) + (0 if holding.ping_pong else self.tracking_slot_count)

    def equip(self, holding: Holding) -> None:
        super().equip(holding)
        if not holding.ping_pong:
            holding.ping_pong = self.draw_buffer()

    def draw_buffer(self) -> list[Entry]:
        return [Entry(self.pool.alloc()) for _ in range(self.tracking_slot_count)]

    def track(self, holding: Holding, depth: int) -> Slots | None:
        older = min(holding.ping_pong, key=lambda entry: entry.depth)
        older.depth = depth
        return older.slot

    def checkpoint(self, holding: Holding) -> Entry | None:
        ready = [entry for entry in holding.ping_pong if 0 < entry.depth <= holding.settled]
        return max(ready, key=lambda entry: entry.depth, default=None)

    def swap(self, holding: Holding, checkpoint: Entry) -> Slots:
        """Put a fresh slot in the checkpoint's place. The one returned is now the caller's."""
        index = holding.ping_pong.index(checkpoint)
        holding.ping_pong[index] = Entry(self.pool.alloc())
        return checkpoint.slot

    def donate_running(self, holding: Holding, checkpoint: Entry, node: Node) -> None:
        """accepted    free -> buffer    tracked -> tree
        refused     free -> buffer    tracked -> free
        """
        tracked = self.swap(holding, checkpoint)
        if not self.tree.offer_state(node, tracked):
            self.pool.free(tracked)

    def donate_finished(self, holding: Holding, checkpoint: Entry, node: Node) -> None:
        """The same swap. The tree's slot has left the buffer, so nothing in there is spared."""
        tracked = self.swap(holding, checkpoint)
        if not self.tree.offer_state(node, tracked):
            self.pool.free(tracked)
        self.release(holding)


class LazyBuffer(ExtraBuffer):
    """The second entry is -1, except from a track boundary until the host has seen it pass."""

    draws_at_finish = False

    @property
    def tracking_slot_count(self) -> int:
        return 1

    def draw_buffer(self) -> list[Entry]:
        return [*super().draw_buffer(), Entry(self.memory.sentinel, filled=False)]

    def track(self, holding: Holding, depth: int) -> Slots | None:
        entry = min(holding.ping_pong, key=lambda entry: (entry.depth, not entry.filled))
        if not entry.filled:
            if not self.can_spare(holding):
                self.journal.reach("track-no-spare-slot")
                return self.track_without_spare(holding)
            entry.slot, entry.filled = self.pool.alloc(), True
        entry.depth = depth
        return entry.slot

    def can_spare(self, holding: Holding) -> bool:
        # With a share of three slots, the third is for the prefill's donations while they last.
        share = self.pool.size // self.settings.row_count
        return self.pool.available > 0 and (share > 3 or holding.decoding)

    def track_without_spare(self, holding: Holding) -> Slots | None:
        """Skip the boundary: the only tracking slot has a checkpoint that may yet be donated."""
        return None

    def settle(self, holding: Holding) -> None:
        older, newer = sorted(holding.ping_pong, key=lambda entry: (entry.depth, entry.filled))
        if older.filled and newer.depth <= holding.settled:
            self.pool.free(older.slot)
            holding.ping_pong = [newer, Entry(self.memory.sentinel, filled=False)]

    def donate_finished(self, holding: Holding, checkpoint: Entry, node: Node) -> None:
        """accepted    tracked -> tree    the rest -> free
        refused     all -> free
        """
        if self.tree.offer_state(node, checkpoint.slot):
            self.release(holding, spare=checkpoint)
        else:
            self.release(holding)


STRATEGIES: dict[str, type[States]] = {
    "no_buffer": NoBuffer,
    "extra_buffer": ExtraBuffer,
    "extra_buffer_lazy": LazyBuffer,
}

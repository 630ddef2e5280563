"""The planted faults. Each replays a real incident, by overriding one method of the engine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from slotsim.backend.builtin.admission import Admission
from slotsim.backend.builtin.cache import Cache
from slotsim.backend.builtin.copies import Copies
from slotsim.backend.builtin.donation import Donation
from slotsim.backend.builtin.memory import Slots
from slotsim.backend.builtin.pages import WindowPages
from slotsim.backend.builtin.pool import Pool
from slotsim.backend.builtin.request import Entry, Holding, Request
from slotsim.backend.builtin.states import ExtraBuffer, LazyBuffer, NoBuffer
from slotsim.backend.builtin.tree import Node
from slotsim.scenarios.events import RefusalExit


class RefusalLeak(Admission):
    def give_back(self, request: Request, exit: RefusalExit) -> None:
        if exit != "gate":
            super().give_back(request, exit)
        elif request.session is None:
            self.cache.rows.free(request.holding.row)


class DonateAndFree(NoBuffer):
    def donate_finished(self, holding: Holding, checkpoint: Entry, node: Node) -> None:
        self.tree.offer_state(node, holding.state)
        self.pool.free(holding.state)


class RefusedDonationLeak(NoBuffer):
    def donate_finished(self, holding: Holding, checkpoint: Entry, node: Node) -> None:
        self.tree.offer_state(node, holding.state)


class PingPongKeepLeak(ExtraBuffer):
    def donate_finished(self, holding: Holding, checkpoint: Entry, node: Node) -> None:
        index = holding.ping_pong.index(checkpoint)
        tracked = self.swap(holding, checkpoint)
        if self.tree.offer_state(node, tracked):
            self.release(holding, spare=holding.ping_pong[index])
        else:
            self.pool.free(tracked)
            self.release(holding)


class PingPongRefusedLeak(ExtraBuffer):
    def donate_finished(self, holding: Holding, checkpoint: Entry, node: Node) -> None:
        self.tree.offer_state(node, self.swap(holding, checkpoint))
        self.release(holding)


class OpenGroupDropped(Pool):
    def open_alloc_group(self, count: int) -> None:
        self.alloc_group = self.memory.nothing
        super().open_alloc_group(count)


class FlushKeepsGroup(Pool):
    def rebuild(self) -> None:
        self.free_list = self.memory.free_list(self.size)


class BlindReclaim(Cache):
    def reclaim_rest(self, nodes: list[Node]) -> None:
        super().reclaim_rest(nodes)
        for node in nodes:
            if node.evicted and self.states is not None and node.state is not None:
                self.states.cached_pool.free(node.state)


class LazySentinelFreed(LazyBuffer):
    def release(self, holding: Holding, spare: Entry | None = None) -> None:
        super().release(holding, spare)
        for entry in holding.ping_pong:
            if holding.session is not None and not entry.filled:
                self.pool.free(entry.slot)


class SwaDeferredRemap(WindowPages):
    @contextmanager
    def free_group(self) -> Iterator[None]:
        queued: list[Slots] = []
        vars(self)["free_windows"] = queued.append
        with super().free_group():
            yield
        del vars(self)["free_windows"]
        for pages in queued:
            self.swa.free(self.memory.windows_of(pages))


class WindowKept(WindowPages):
    def slide(self, holding: Holding) -> None:
        if not holding.decoding:
            super().slide(holding)


class LazyDonationStarved(Donation):
    def release_consumed_prefix(self, holding: Holding) -> None:
        if self.cache.settings.strategy != "extra_buffer_lazy":
            super().release_consumed_prefix(holding)


class StaleCheckpoint(LazyBuffer):
    def track_without_spare(self, holding: Holding) -> Slots | None:
        return next(entry.slot for entry in holding.ping_pong if entry.filled)


class LoadBackOvertakes(Copies):
    def wait_for_last_owners(self) -> None:
        """The slots came from the free list, so surely nobody is using them."""


@dataclass(frozen=True)
class Fault:
    summary: str
    part: type | str
    """A subclass of the part that it replaces, or `module:Class` if importing that needs torch."""


FAULTS: dict[str, Fault] = {
    "refusal-leak": Fault("The gate's refusal keeps the copy-on-write slot.", RefusalLeak),
    "donate-and-free": Fault(
        "A finished request gives its active slot to the tree, and also frees it.", DonateAndFree
    ),
    "refused-donation-leak": Fault(
        "The tree refuses the active slot, and the request lets go of it.", RefusedDonationLeak
    ),
    "ping-pong-keep-leak": Fault(
        "Finish spares the fresh tracking slot, as if the tree had it.", PingPongKeepLeak
    ),
    "ping-pong-refused-leak": Fault(
        "The tree refuses the swapped-out slot, and nobody frees it.", PingPongRefusedLeak
    ),
    "open-group-dropped": Fault(
        "Opening an alloc group drops one that is still open.", OpenGroupDropped
    ),
    "flush-keeps-group": Fault(
        "A flush rebuilds the free list and keeps the open alloc group.", FlushKeepsGroup
    ),
    "blind-reclaim": Fault(
        "Dropping the tree frees the state of an evicted node again.", BlindReclaim
    ),
    "lazy-sentinel-freed": Fault(
        "A session gives back the -1 in its ping-pong buffer.", LazySentinelFreed
    ),
    "swa-deferred-remap": Fault(
        "A free group resolves window ids at its flush, after a remap.", SwaDeferredRemap
    ),
    "window-kept": Fault("A decode never frees the pages behind its window.", WindowKept),
    "lazy-donation-starved": Fault(
        "A donation needs a slot while its own consumed prefix is locked.", LazyDonationStarved
    ),
    "stale-checkpoint": Fault(
        "A checkpoint is overwritten in place, and donated under its old depth.", StaleCheckpoint
    ),
    "load-back-overtakes": Fault(
        "A load-back fills freed slots that a forward in flight still uses.", LoadBackOvertakes
    ),
    "host-sync": Fault(
        "Pool code makes the host wait for the device, in four ways.",
        "slotsim.backend.builtin.host_sync:HostSync",
    ),
}

"""The locks that transfers hold, from the receipts in the tree's books, and who should hold each
node's host locks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from slotsim.backend.sglang.census.holders import FULL, WINDOW, Holder, Receipt, receipt_of
from slotsim.backend.sglang.census.pools.base import Survey
from slotsim.backend.sglang.census.tree import Node
from slotsim.invariants.holds import Hold


def lock_holders(cache: Any) -> list[Holder]:
    """A copy locks its node on the device until it is acknowledged, except a write-back, whose
    node is being evicted. A load-back and the store's calls lock theirs on the host."""
    holders = []
    for name, node, on_device, on_host in _books(cache):
        receipt = None if on_device is None else receipt_of(node, on_device)
        host_receipt = None if on_host is None else receipt_of(node, on_host, on_host=True)
        # With no lock on the device, nothing else need show an entry that is never closed: the
        # root takes no host lock.
        holds = {} if receipt else {"host-kv": [Hold("transfer", name, ())]}
        holders.append(Holder("transfer", name, None, 0, 0, None, receipt, {}, host_receipt, holds))
    return holders


def _books(cache: Any) -> Iterator[tuple[str, Any, Any, Any]]:
    """A name, a node, and what locking it gave on the device and on the host, or None."""
    if not hasattr(cache, "tree_core"):
        yield from _books_without_receipts(cache)
        return
    for node_id, params in getattr(cache, "queued_backups", {}).items():
        yield "write-through", node_id, params, None
    for node_id, params, *_ in cache.ongoing_write_through.values():
        yield "write-back" if params is None else "write-through", node_id, params, None
    for entry in cache.ongoing_load_back.values():
        for node_id, params, host_params in entry if isinstance(entry, list) else [entry]:
            yield "load-back", node_id, params, host_params
    for node_id, host_params in cache.ongoing_backup.values():
        yield "backup", node_id, None, host_params
    for entry in cache.ongoing_prefetch.values():
        yield "prefetch", entry[0], None, entry[4]


def _books_without_receipts(cache: Any) -> Iterator[tuple[str, Any, Any, Any]]:
    """`HiRadixCache` keeps only the nodes."""
    for node, *_ in cache.ongoing_write_through.values():
        if cache.cache_controller.write_policy != "write_back":
            yield "write-through", node, True, None
    for node in cache.ongoing_load_back.values():
        yield "load-back", node, True, None
    for node in cache.ongoing_backup.values():
        yield "backup", node, None, True
    for node, *_ in cache.ongoing_prefetch.values():
        yield "prefetch", node, None, True


def implied_host_locks(component: int, survey: Survey) -> dict[int, list[str]]:
    """The holders of this component's host lock on each node, by node id."""
    locks: dict[int, list[str]] = {}
    receipts = [(each, each.host_receipt) for each in survey.holders if each.host_receipt]
    by_id = {node.id: node for node in survey.nodes} if receipts else {}
    locks_unbacked = getattr(survey.tree.cache, "is_write_back", True)
    # A state that is kept on the host alone is loaded for a node whose KV may get there only later.
    is_host_only = getattr(survey.tree.cache, "_mamba_host_only_checkpoint", bool)()
    for holder, receipt in receipts:
        is_passed_over = is_host_only and component == FULL and receipt.kv_boundary is None
        if receipt.node_id != survey.tree.root_id() and not is_passed_over:
            for node_id in _covered(component, receipt, survey.nodes, by_id, locks_unbacked):
                locks.setdefault(node_id, []).append(f"{holder.party} {holder.name}")
    return locks


def _covered(
    component: int,
    receipt: Receipt,
    nodes: Sequence[Node],
    by_id: Mapping[int, Node],
    locks_unbacked: bool,
) -> Iterator[int]:
    """A window is locked up to its marked node or the root, and a state on its own node. So is KV,
    but from 0.5.22 a mark lets its lock follow both halves of a split."""
    node = by_id.get(receipt.node_id)
    if node is None or node.host is None:
        yield receipt.node_id
        return
    mark = {FULL: receipt.kv_boundary, WINDOW: receipt.window_boundary}.get(component)
    if component == FULL and mark is None and not (locks_unbacked or FULL in node.host.slots):
        return
    skipped = receipt.skipped_nodes.get(component, ())
    while node.host is not None:
        if node.id not in skipped:
            yield node.id
        at_end = component != WINDOW if mark is None else node.host.marks.get(component) == mark
        if at_end or node.parent < 0:
            return
        node = nodes[node.parent]


class Splits:
    """Up to 0.5.19 a receipt names the nodes that its lock passed over, and a split does not tell
    it of the new upper half. That half has no lock of its holder's either. Nor does a split pass
    on any host lock."""

    def __init__(self) -> None:
        self._amended: dict[int, tuple[object, dict[int, set[int]]]] = {}
        """By the identity of SGLang's own record, which is kept here so that none is reused."""

    def note(self, lower_id: int, upper_id: int, holders: Sequence[Holder]) -> None:
        """`holders` are as they were before `amend`."""
        for holder in holders:
            if holder.receipt is not None and holder.receipt.skipped_nodes:
                for skipped in self._of(holder.receipt).values():
                    if lower_id in skipped:
                        skipped.add(upper_id)
            if holder.host_receipt is not None:
                self._of(holder.host_receipt).setdefault(WINDOW, set()).add(upper_id)

    def amend(self, holders: list[Holder]) -> list[Holder]:
        if not self._amended:
            return holders
        return [
            replace(
                each, receipt=self._now(each.receipt), host_receipt=self._now(each.host_receipt)
            )
            for each in holders
        ]

    def _of(self, receipt: Receipt) -> dict[int, set[int]]:
        own = receipt.skipped_nodes
        copied = {component: set(ids) for component, ids in own.items()}
        return self._amended.setdefault(id(own), (own, copied))[1]

    def _now(self, receipt: Receipt | None) -> Receipt | None:
        if receipt is None or id(receipt.skipped_nodes) not in self._amended:
            return receipt
        return replace(receipt, skipped_nodes=self._amended[id(receipt.skipped_nodes)][1])

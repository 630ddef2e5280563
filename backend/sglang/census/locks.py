"""Work out who should hold each node's locks, from the receipts of requests and sessions."""

from collections.abc import Iterator, Mapping, Sequence

from slotsim.backend.sglang.census.holders import FULL, STATE, Holder, Receipt
from slotsim.backend.sglang.census.tree import Node


def implied_locks(
    component: int, nodes: Sequence[Node], holders: Sequence[Holder], root_id: int
) -> dict[int, list[str]]:
    """The holders of this component's lock on each node, by node id."""
    by_id: dict[int, Node] = {}
    locks: dict[int, list[str]] = {}
    for holder in holders:
        receipt = holder.receipt
        if receipt is None or receipt.node_id == root_id:
            continue
        if component not in receipt.skipped_components:
            by_id = by_id or {node.id: node for node in nodes}
            for node_id in _covered(component, receipt, nodes, by_id):
                locks.setdefault(node_id, []).append(f"{holder.party} {holder.name}")
    return locks


def _covered(
    component: int, receipt: Receipt, nodes: Sequence[Node], by_id: Mapping[int, Node]
) -> Iterator[int]:
    """KV is locked up to the root, a window up to its marked node, and a state on its own node."""
    node = by_id.get(receipt.node_id)
    if node is None:
        yield receipt.node_id
        return
    skipped = receipt.skipped_nodes.get(component, ())
    while True:
        if node.id not in skipped:
            yield node.id
        marked = receipt.window_boundary is not None and node.window_mark == receipt.window_boundary
        if node.parent < 0 or component == STATE or (component != FULL and marked):
            return
        node = nodes[node.parent]

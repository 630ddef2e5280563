"""The host tier's part of a census: its pools, and what the copies hold on either tier."""

from collections.abc import Iterator

from slotsim.backend.builtin.copies import Copies
from slotsim.backend.builtin.host import Host
from slotsim.backend.builtin.memory import Slots
from slotsim.backend.builtin.tree import Node
from slotsim.invariants.holds import Census, Contents, Entry, Hold, Lock, Pool, Prefix, Tier

Held = dict[Node, tuple[str, ...]]
"""The holders that imply a lock on each node."""


def of_copies(copies: Copies, tier: Tier, pool: str) -> tuple[list[Hold], Held]:
    """A copy reads and writes until it is done, and locks until the scheduler has seen that."""
    holds: list[Hold] = []
    held: Held = {}
    for copy in copies.in_flight:
        operation, end = copy.operation, copy.host if tier == "host" else copy.device
        name = f"{operation.lane} {operation.number}"
        slots = end.cargo.pages if pool == "kv" else end.cargo.states
        if len(slots) and not operation.done:
            fills = (operation.lane == "write") == (tier == "host")
            holds.append(Hold("transfer", name, slots, "write" if fills else "read"))
        for node in end.lock.node.path() if pool == "kv" else [end.lock.node] * end.lock.has_state:
            held[node] = (*held.get(node, ()), f"transfer {name}")
    return holds, held


def with_host(census: Census, host: Host, nodes: list[Node]) -> Census:
    """The host's ids are never on the device, so they are added to a census that can be read."""
    first = len(census.prefixes)
    places: dict[Node | None, int] = {node: first + index for index, node in enumerate(nodes)}
    prefixes = [Prefix(node.name, places.get(node.parent, -1), node.tokens) for node in nodes]
    return Census([*census.pools, *_pools(host, nodes, places)], [*census.prefixes, *prefixes])


def _pools(host: Host, nodes: list[Node], places: dict[Node | None, int]) -> Iterator[Pool]:
    for kind, pool in (("kv", host.kv), ("mamba", host.states)):
        if pool is None:
            continue
        holds, held = of_copies(host.copies, "host", kind)
        entries, locks, spans = [], [], []
        for node in nodes:
            slots, lock_count, position_count = _share(node, kind)
            if slots is not None:
                entries.append(Entry(node.name, slots, lock_count > 0))
                spans.append((places[node], position_count))
            if lock_count or node in held:
                locks.append(Lock(node.name, lock_count, held.get(node, ())))
        stored = host.memory.stored(kind, host.memory.join([entry.ids for entry in entries]))
        contents, free = Contents(spans, *stored), pool.free_list.ids
        yield Pool(pool.name, pool.size, free, entries, holds, locks, (), contents, tier="host")


def _share(node: Node, pool: str) -> tuple[Slots | None, int, int]:
    """A node's slots in a pool, its lock count there, and how many positions they store."""
    if pool == "kv":
        return node.pages, node.page_locks, len(node.tokens)
    return node.state, node.state_locks, 1

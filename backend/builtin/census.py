"""Read the engine's structures into a census. The ids in them are still handles."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from slotsim.backend.builtin import needs
from slotsim.backend.builtin.cache import Cache
from slotsim.backend.builtin.host_census import Held, of_copies
from slotsim.backend.builtin.memory import Slots
from slotsim.backend.builtin.needs import Holder
from slotsim.backend.builtin.request import Request, Session
from slotsim.backend.builtin.tree import Node
from slotsim.invariants.holds import (
    Census,
    Contents,
    Counter,
    Entry,
    Hold,
    Lock,
    Pool,
    Prefix,
)


def take_census(
    cache: Cache, nodes: list[Node], requests: Sequence[Request], sessions: Iterable[Session]
) -> Census:
    holders = _holders(requests, sessions)
    settings = cache.settings
    pools = [
        replace(_kv(cache, nodes, holders), needs=needs.for_tokens(settings, requests, holders))
    ]
    if cache.states is not None:
        pools += _states(cache, nodes, holders)
        if settings.strategy == "extra_buffer_lazy":
            pools[1] = replace(pools[1], needs=needs.for_lazy_states(holders))
    if "swa" in cache.pools:
        windows = _swa(cache, nodes, holders)
        pools.append(replace(windows, needs=needs.for_windows(settings, holders)))
    rows = [Hold(party, name, holding.row) for party, name, holding in holders]
    pools.append(_pool(cache, "req", (), rows))
    places: dict[Node | None, int] = {node: index for index, node in enumerate(nodes)}
    prefixes = [Prefix(node.name, places.get(node.parent, -1), node.tokens) for node in nodes]
    return Census(pools, prefixes)


def _holders(requests: Sequence[Request], sessions: Iterable[Session]) -> list[Holder]:
    """A turn shares its session's holding, which is counted once."""
    holders: list[Holder] = [
        ("session", session.name, session.holding)
        for session in sessions
        if session.holding is not None
    ]
    for request in requests:
        held = request.held
        if held is not None and (request.session is None or request.session.holding is not held):
            holders.append(("request", request.id, held))
    return holders


def _pool(
    cache: Cache,
    name: str,
    entries: Sequence[Entry],
    holds: list[Hold],
    locks: Sequence[Lock] = (),
    counters: Sequence[Counter] = (),
    contents: Contents | None = None,
) -> Pool:
    """Add what the allocator has: its free list, its alloc group and its queued frees."""
    pool = cache.pools[name]
    if pool.free_group:
        holds = [Hold("deferred", "", slots) for slots in pool.free_group] + holds
    if len(pool.alloc_group):
        holds = [Hold("group", "", pool.alloc_group), *holds]
    return Pool(name, pool.size, pool.free_list.ids, entries, holds, locks, counters, contents)


def _contents(
    cache: Cache, pool: str, spans: Sequence[tuple[int, int]], slots: Sequence[Slots]
) -> Contents | None:
    return Contents(spans, *cache.memory.stored(pool, cache.memory.join(slots))) if spans else None


def _kv(cache: Cache, nodes: list[Node], holders: list[Holder]) -> Pool:
    entries = [Entry(node.name, node.pages, node.page_locks > 0) for node in nodes]
    holds, held = of_copies(cache.copies, "device", "kv")
    for party, name, holding in holders:
        borrowed = cache.pages.index(holding.lock.node.depth)
        holds.append(Hold(party, name, holding.pages[borrowed:]))
        if borrowed:
            holds.append(Hold(party, name, holding.pages[:borrowed], "shared"))
            for node in holding.lock.node.path():
                held[node] = (*held.get(node, ()), f"{party} {name}")
    locks = [
        Lock(node.name, node.page_locks, held.get(node, ()))
        for node in nodes
        if node.page_locks or node in held
    ]
    spans = [(index, len(node.tokens)) for index, node in enumerate(nodes)]
    contents = _contents(cache, "kv", spans, [node.pages for node in nodes])
    counter = Counter("evictable_pages", cache.tree.evictable_pages, "unlocked")
    return _pool(cache, "kv", entries, holds, locks, [counter], contents)


def _swa(cache: Cache, nodes: list[Node], holders: list[Holder]) -> Pool:
    windows_of, index = cache.memory.windows_of, cache.pages.index
    cached = [
        Entry(node.name, windows_of(node.pages), node.window_locks > 0)
        for node in nodes
        if node.has_window
    ]
    holds = []
    held: Held = {}
    for party, name, holding in holders:
        lock = holding.lock
        holds.append(Hold(party, name, windows_of(holding.pages[holding.first_window :])))
        if lock.node.depth:
            borrowed = holding.pages[index(lock.window_start) : index(lock.node.depth)]
            holds.append(Hold(party, name, windows_of(borrowed), "shared"))
            for node in lock.node.path(lock.window_start):
                held[node] = (*held.get(node, ()), f"{party} {name}")
    locks = [
        Lock(node.name, node.window_locks, held.get(node, ()))
        for node in nodes
        if node.window_locks or node in held
    ]
    spans = [(place, len(node.tokens)) for place, node in enumerate(nodes) if node.has_window]
    contents = _contents(cache, "swa", spans, [entry.ids for entry in cached])
    return _pool(cache, "swa", cached, holds, locks, (), contents)


def _states(cache: Cache, nodes: list[Node], holders: list[Holder]) -> list[Pool]:
    """The `mamba` pool, and the `checkpoint` pool if the tree's states live there."""
    live = []
    borrowed, held = of_copies(cache.copies, "device", "mamba")
    for party, name, holding in holders:
        if holding.state is not None:
            live.append(Hold(party, name, holding.state))
        live += [Hold(party, name, entry.slot) for entry in holding.ping_pong if entry.filled]
        if holding.copy_source is not None:
            borrowed.append(Hold(party, name, holding.copy_source, "shared"))
        if holding.lock.has_state:
            held[holding.lock.node] = (*held.get(holding.lock.node, ()), f"{party} {name}")
    cached = [
        Entry(node.name, node.state, node.state_locks > 0)
        for node in nodes
        if node.state is not None
    ]
    locks = [
        Lock(node.name, node.state_locks, held.get(node, ()))
        for node in nodes
        if node.state_locks or node in held
    ]
    name = "checkpoint" if "checkpoint" in cache.pools else "mamba"
    spans = [(index, 1) for index, node in enumerate(nodes) if node.state is not None]
    pool = _pool(
        cache,
        name,
        cached,
        borrowed + (live if name == "mamba" else []),
        locks,
        [Counter("evictable_states", cache.tree.evictable_states, "unlocked")],
        _contents(cache, name, spans, [entry.ids for entry in cached]),
    )
    if name == "mamba":
        return [pool]
    return [_pool(cache, "mamba", (), live), pool]

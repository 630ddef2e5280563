"""Put the allocators, the tree and the holders together into one census."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.allocators import Allocator, allocators_of
from slotsim.backend.sglang.census.holders import (
    FULL,
    STATE,
    WINDOW,
    Holder,
    read_holders,
    session_slots,
)
from slotsim.backend.sglang.census.locks import implied_locks
from slotsim.backend.sglang.census.rust_tree import RustTree
from slotsim.backend.sglang.census.tree import LinkedTree, Node, Tree, UnifiedTree
from slotsim.backend.sglang.forks import extra_claims
from slotsim.backend.sglang.model.storage import Array, Storage
from slotsim.invariants.census import Census, Claim, Contents, Counter, Lock, Pool, Prefix


class CensusReader:
    def __init__(self, scheduler: Any) -> None:
        self._scheduler = scheduler
        self._storage: Storage = scheduler.tp_worker.model_runner.attn_backend.storage
        self.tree = _tree_of(scheduler)
        self.allocators = allocators_of(scheduler)
        # SGLang numbers nodes through the life of its process, and a run must not depend on that.
        self._first_node_id = self.tree.root_id()
        cached_states = "mamba" if self._storage.checkpoints is None else "checkpoint"
        self._components = {"kv": FULL, "swa": WINDOW, cached_states: STATE}
        if getattr(self.tree.cache, "disable", True):
            self._components = {}

    def read(
        self,
        requests: Mapping[str, Any],
        session_names: Mapping[str, str],
        admitted: Collection[str],
        *,
        idle: bool,
    ) -> Census:
        if not self._scheduler.req_to_token_pool.req_to_token.is_cpu:
            torch.cuda.synchronize()
        sessions = session_slots(self._scheduler)
        named = {session_names[key]: slot for key, slot in sessions.items()}
        holders = read_holders(requests, named, admitted)
        nodes = self.tree.nodes()
        names = [self._name(node.id) for node in nodes]
        pools = []
        for allocator in self.allocators:
            claims = allocator.claims() + self._held(allocator, holders)
            claims += extra_claims(self._scheduler, allocator.pool)
            counters = [allocator.counter()]
            if idle and sessions and allocator.pool == "mamba":
                counters += self._session_counters()
            pool = Pool(allocator.pool, allocator.size, claims, counters=counters)
            if allocator.pool in self._components:
                pool = self._with_tree(pool, allocator.unit, nodes, names, holders)
            pools.append(pool)
        prefixes = [
            Prefix(n, node.parent, node.tokens) for n, node in zip(names, nodes, strict=True)
        ]
        return Census(pools, prefixes)

    def _name(self, node_id: int) -> str:
        return str(node_id - self._first_node_id)

    def _held(self, allocator: Allocator, holders: Sequence[Holder]) -> list[Claim]:
        if allocator.pool == "mamba":
            return [Claim(h.party, h.name, h.state_ids) for h in holders if h.state_ids]
        if allocator.pool == "req":
            return [Claim(h.party, h.name, [h.row]) for h in holders if h.row is not None]
        if allocator.pool == "checkpoint":
            return []
        claims, page_size = [], allocator.unit
        for holder in holders:
            if holder.row is None or not holder.allocated_tokens:
                continue
            row = self._storage.rows.read(holder.row, slice(0, holder.allocated_tokens, page_size))
            ids, borrowed = row.astype(np.int64), holder.borrowed_tokens // page_size
            own = ids[borrowed:]
            if allocator.pool == "swa":
                own = self._window_ids(own)
            elif borrowed:
                claims.append(Claim(holder.party, holder.name, ids[:borrowed] // page_size, True))
            claims.append(Claim(holder.party, holder.name, own // page_size))
        return claims

    def _window_ids(self, kv_ids: Array) -> Array:
        """The window slots that these still map to. A foreign id is the `kv` pool's finding."""
        if self._storage.window_ids is None:
            return kv_ids[:0]
        mapped = self._storage.window_ids.read_clipped(kv_ids)
        kept: Array = mapped[mapped > 0]
        return kept

    def _with_tree(
        self, pool: Pool, unit: int, nodes: list[Node], names: list[str], holders: list[Holder]
    ) -> Pool:
        component = self._components[pool.name]
        implied = implied_locks(component, nodes, holders, self.tree.root_id())
        # Where a window lock ends is marked on a node, so without nodes' marks it is unknown.
        knows_locks = self.tree.core == "python" or component != WINDOW
        claims, locks, spans, stored = list(pool.claims), [], [], []
        for index, node in enumerate(nodes):
            lockers = implied.pop(node.id, ())
            count = len(lockers) if node.lock_counts is None else node.lock_counts[component]
            if (count or lockers) and node.lock_counts is not None:
                locks.append(Lock(names[index], count, tuple(lockers)))
            if (ids := node.slots.get(component)) is not None:
                pages = ids if unit == 1 else ids[::unit] // unit
                claims.append(Claim("tree", names[index], pages, False, knows_locks and count > 0))
                spans.append((index, len(ids)))
                stored.append(ids)
        for node_id, lockers in implied.items():
            locks.append(Lock(f"{self._name(node_id)} (evicted)", 0, tuple(lockers)))
        unlocked, locked = self.tree.sizes(component)
        counters = [Counter("evictable + protected size", unlocked + locked, "tree", unit)]
        if knows_locks:
            counters = [
                Counter("evictable size", unlocked, "unlocked", unit),
                Counter("protected size", locked, "locked", unit),
            ]
        contents = self._contents(pool.name, unit, spans, stored)
        return Pool(pool.name, pool.size, claims, locks, [*pool.counters, *counters], contents)

    def _contents(
        self, pool: str, unit: int, spans: list[tuple[int, int]], stored: list[Array]
    ) -> Contents | None:
        if not stored:
            return None
        ids = np.concatenate(stored)
        return Contents(spans, ids // unit, self._storage.hashes_in(pool, ids))

    def _session_counters(self) -> list[Counter]:
        """SGLang consults this total only while idle, and only then is it meant to be right."""
        observer = self._scheduler.pool_stats_observer
        return [
            Counter("session_held_mamba_slots()", observer.session_held_mamba_slots(), "session")
        ]


def _tree_of(scheduler: Any) -> Tree:
    cache = scheduler.tree_cache
    if source.is_a(cache, "StreamingSession"):
        cache = cache.inner
    if source.is_a(cache, "ChunkCache") or getattr(cache, "disable", False):
        return Tree(cache)
    if source.is_a(cache, "RadixCache"):
        return LinkedTree(cache)
    if source.is_a(cache, "UnifiedRadixCache"):
        if source.is_a(cache.tree_core, "UnifiedTreeCore"):
            return UnifiedTree(cache)
        if source.is_a(cache.tree_core, "RustUnifiedTreeCore"):
            return RustTree(cache)
        raise source.unknown_layout(f"its tree core is a {type(cache.tree_core).__name__}")
    raise source.unknown_layout(f"its prefix cache is a {type(cache).__name__}")

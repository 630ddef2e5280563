"""Put the pools, the tree and the holders together into one census."""

from collections.abc import Sequence
from typing import Any

import torch
from msgspec.structs import replace

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import Holder
from slotsim.backend.sglang.census.pools.base import EnginePool, Survey
from slotsim.backend.sglang.census.pools.pages import KvPool
from slotsim.backend.sglang.census.pools.rows import RowPool
from slotsim.backend.sglang.census.rust_host_tree import RustHostTree
from slotsim.backend.sglang.census.rust_tree import RustTree
from slotsim.backend.sglang.census.tree import LinkedTree, Tree, UnifiedTree
from slotsim.invariants.holds import Census, Pool, Prefix
from slotsim.invariants.violation import Violation


class CensusReader:
    def __init__(self, scheduler: Any, other_pools: Sequence[type[EnginePool]]) -> None:
        self._scheduler = scheduler
        self.tree = _tree_of(scheduler)
        kinds: list[type[EnginePool]] = [KvPool, *other_pools, RowPool]
        present = {
            kind.name: (kind, allocator)
            for kind in kinds
            if (allocator := kind.allocator_of(scheduler)) is not None
        }
        self.pools = {name: kind(scheduler, real) for name, (kind, real) in present.items()}
        """The ones that this scheduler has. A later kind takes the place of one with its name."""
        self.reported: list[Violation] = []
        """What a feature has found wrong by itself. It ends the run at the next step."""
        self.slot_fields = {field for kind in kinds for field in kind.slot_fields}

    def read(self, holders: Sequence[Holder], *, idle: bool) -> Census:
        if not self._scheduler.req_to_token_pool.req_to_token.is_cpu:
            torch.cuda.synchronize()
        nodes = self.tree.nodes()
        names = [self.tree.name_of(node.id) for node in nodes]
        survey = Survey(self.tree, nodes, names, holders, idle)
        pools = [_with_extras(pool.read(survey), holders) for pool in self.pools.values()]
        if self.reported:
            pools[0] = replace(pools[0], reported=[*pools[0].reported, *self.reported])
        prefixes = [
            Prefix(n, node.parent, node.tokens) for n, node in zip(names, nodes, strict=True)
        ]
        return Census(pools, prefixes)


def _with_extras(pool: Pool, holders: Sequence[Holder]) -> Pool:
    needs = [each.needs[pool.name] for each in holders if pool.name in each.needs]
    holds = [hold for each in holders for hold in each.holds.get(pool.name, ())]
    return replace(pool, needs=needs, holds=[*pool.holds, *holds]) if needs or holds else pool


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
            return (RustTree if cache.cache_controller is None else RustHostTree)(cache)
        raise source.unknown_layout(f"its tree core is a {type(cache.tree_core).__name__}")
    raise source.unknown_layout(f"its prefix cache is a {type(cache).__name__}")

"""Put the pools, the tree and the holders together into one census."""

from collections.abc import Collection, Mapping
from typing import Any

import torch

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import read_holders, session_slots
from slotsim.backend.sglang.census.pools import pools_of
from slotsim.backend.sglang.census.pools.base import Survey
from slotsim.backend.sglang.census.rust_tree import RustTree
from slotsim.backend.sglang.census.tree import LinkedTree, Tree, UnifiedTree
from slotsim.invariants.holds import Census, Prefix


class CensusReader:
    def __init__(self, scheduler: Any) -> None:
        self._scheduler = scheduler
        self.tree = _tree_of(scheduler)
        self.pools = {pool.name: pool for pool in pools_of(scheduler)}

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
        names = [self.tree.name_of(node.id) for node in nodes]
        survey = Survey(self.tree, nodes, names, holders, idle)
        pools = [pool.read(survey) for pool in self.pools.values()]
        prefixes = [
            Prefix(n, node.parent, node.tokens) for n, node in zip(names, nodes, strict=True)
        ]
        return Census(pools, prefixes)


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

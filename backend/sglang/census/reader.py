"""Put the pools, the tree and the holders together into one census."""

import functools
from collections.abc import Collection, Sequence
from typing import Any

import torch
from msgspec.structs import replace

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import Holder
from slotsim.backend.sglang.census.pools.base import EnginePool, Survey
from slotsim.backend.sglang.census.pools.pages import KvPool
from slotsim.backend.sglang.census.pools.rows import RowPool
from slotsim.backend.sglang.census.resting import RestingRows
from slotsim.backend.sglang.census.rust_host_tree import RustHostTree
from slotsim.backend.sglang.census.rust_tree import RustTree
from slotsim.backend.sglang.census.tree import LinkedTree, Node, Tree, UnifiedTree
from slotsim.invariants.holds import Census, Hold, Need, Part, Prefix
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
        self.whole_count = 0
        """How often it has read all of the tree."""
        self._unwatched: Sequence[Holder] | None = None
        self._nodes: list[Node] = []
        self._names: list[str] = []
        self._prefixes: list[Prefix] = []
        """All three are of the latest reading of the tree."""
        self._is_on_cpu = scheduler.req_to_token_pool.req_to_token.is_cpu

    @functools.cached_property
    def _resting(self) -> RestingRows:
        window = self.pools.get("swa")
        mapping = getattr(window, "mapped_ids", None)
        table = self._scheduler.req_to_token_pool.req_to_token
        return RestingRows(table, self.pools["kv"].unit, mapping)

    def read(self, holders: Sequence[Holder], *, idle: bool) -> Census:
        self._wait()
        self.whole_count += 1
        self._unwatched = holders
        return self._read(self.tree.nodes(), holders, idle)

    def overwritten(self) -> set[str]:
        """The holders whose rows may have changed since they were read. Ask before each part."""
        self._wait()
        if self._unwatched is None:
            return self._resting.written()
        holders, self._unwatched = self._unwatched, None
        self._resting.clear()
        return {f"{each.party} {each.name}" for each in holders if each.row is not None}

    def read_part(
        self, holders: Sequence[Holder], names: Collection[str], at_work: set[str], *, idle: bool
    ) -> Census:
        """`names` are of nodes. Those that the holders have locked are read too."""
        self._resting.watch([h for h in holders if f"{h.party} {h.name}" not in at_work])
        node_ids = {self.tree.id_of(name) for name in names if name.isdigit()}
        receipts = (each for holder in holders for each in (holder.receipt, holder.host_receipt))
        node_ids.update(receipt.node_id for receipt in receipts if receipt)
        census = self._read(self.tree.some_nodes(node_ids), holders, idle)
        read = [prefix.name for prefix in census.prefixes]
        return replace(census, part=Part(read, at_work, self.tree.shows_locks))

    def _wait(self) -> None:
        if not self._is_on_cpu:
            torch.cuda.synchronize()

    def _read(self, nodes: list[Node], holders: Sequence[Holder], idle: bool) -> Census:
        if nodes != self._nodes:
            self._note_nodes(nodes)
        needs: dict[str, list[Need]] = {}
        holds: dict[str, list[Hold]] = {}
        for holder in holders:
            for name, need in holder.needs.items():
                needs.setdefault(name, []).append(need)
            for name, own in holder.holds.items():
                holds.setdefault(name, []).extend(own)
        survey = Survey(self.tree, self._nodes, self._names, holders, idle, needs, holds)
        pools = [pool.read(survey) for pool in self.pools.values()]
        return reporting(Census(pools, self._prefixes), self.reported)

    def _note_nodes(self, nodes: list[Node]) -> None:
        """To compare a node's tokens with last time's is far quicker than to make their tuple."""
        known = {
            node.id: (node.tokens, prefix.tokens)
            for node, prefix in zip(self._nodes, self._prefixes, strict=True)
        }
        self._nodes, self._names, self._prefixes = nodes, [], []
        for node in nodes:
            before, tokens = known.get(node.id, (None, ()))
            self._names.append(name := self.tree.name_of(node.id))
            tokens = tokens if node.tokens == before else tuple(node.tokens)
            self._prefixes.append(Prefix(name, node.parent, tokens))


def reporting(census: Census, found: Sequence[Violation]) -> Census:
    """The census, with what a feature has found wrong by itself."""
    if not found:
        return census
    first, *rest = census.pools
    return replace(census, pools=[replace(first, reported=[*first.reported, *found]), *rest])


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

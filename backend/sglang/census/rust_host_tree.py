"""The nodes of the Rust tree core beside a host cache, where a node may have no device slots."""

from array import array
from collections.abc import Collection, Iterator
from typing import Any

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import FULL, STATE, WINDOW
from slotsim.backend.sglang.census.rust_tree import Place, RustTree
from slotsim.backend.sglang.census.tree import HostSide, Node

_POOLS = {WINDOW: "host-swa", STATE: "host-mamba"}


class RustHostTree(RustTree):
    """The core has no getter for a node's host slots, but says what it would send to a store.

    That names the host's KV, and the node's tokens. It names a window and a state only if there
    is a store, since without one a node has no key for them.
    """

    def __init__(self, cache: Any) -> None:
        super().__init__(cache)
        if not self._locks.kv_counts():
            raise source.unknown_layout("its Rust tree core does not print its nodes")
        self._printed: object = None
        phases = source.find("mem_cache.unified_cache.components.base:CacheTransferPhase")
        self._to_store = phases.BACKUP_STORAGE
        self.hidden_on_host = () if cache.enable_storage else self.components.keys() - {FULL}
        self.unchecked += (
            "the host locks of each node, which the Rust tree core does not expose (the calls "
            "that take and return them are counted, but not what the core does with those)",
            *(
                f"which node has each {_POOLS[component]} slot, and so its leaks, which the Rust "
                "tree core exposes only with a store (what is loaded back is checked)"
                for component in sorted(self.hidden_on_host)
            ),
        )

    def note_insert(self, params: Any, result: Any) -> None:
        self._list_nodes()
        self._note_key(result.last_device_node, params.key.token_ids[: len(params.key)])

    def note_eviction(self) -> None:
        self._list_nodes()

    def some_nodes(self, node_ids: Collection[int]) -> list[Node]:
        """The core lists a node that has no device slots only by printing all of them."""
        return self.nodes()

    def nodes(self) -> list[Node]:
        self._list_nodes()
        found: list[Node] = []
        indices: dict[int, int] = {}
        for node_id, place in self._places.items():
            slots, host = {}, HostSide({}, {})
            for component, key in self.components.items():
                if (ids := self._core.get_component_device_value(node_id, key)) is not None:
                    slots[component] = self._copy(ids)
            if (backup := self._core.build_storage_backup_spec(node_id, False)) is not None:
                host.slots[FULL] = self._copy(backup.host_value)
                if node_id not in self._keys:  # It came from the store, and no insert has seen it.
                    above = self._keys.get(place.parent_id, array("q"))[: place.start]
                    self._keys[node_id] = above + backup.token_ids[: place.end - place.start]
            for component, transfer in self._beside_kv(node_id, backup):
                host.slots[component] = self._copy(transfer.host_indices)
            indices[node_id] = len(found)
            tokens = self._keys[node_id][place.start : place.end]
            parent = indices.get(place.parent_id, -1)
            counts = self._lock_counts(node_id)
            found.append(Node(node_id, parent, tokens, slots, counts, None, host))
        self._keep_views_for(len(found))
        return found

    def _beside_kv(self, node_id: int, backup: Any) -> Iterator[tuple[int, Any]]:
        """A write-back takes a whole window along, so a node can have one there and no KV."""
        for component, key in self.components.items():
            if component == FULL or component in self.hidden_on_host:
                continue
            transfers = (
                self._core.build_hicache_transfers(key, node_id, self._to_store)
                if backup is None
                else backup.comp_xfers.get(key)
            )
            yield from ((component, transfer) for transfer in transfers or ())

    def _list_nodes(self) -> None:
        if (printed := self._locks.printed()) is self._printed:
            return
        (_, root_id, _, _), *lines = self._printed = printed
        self._kv_counts = {int(node_id): int(count) for _, node_id, _, count in lines}
        if self._kv_counts.keys() == self._places.keys():
            return
        places, path = {}, [(-1, int(root_id), 0)]
        for indent, node_id, length, _ in lines:
            while path[-1][0] >= len(indent):
                path.pop()
            _, parent_id, start = path[-1]
            places[int(node_id)] = Place(parent_id, start, start + int(length))
            path.append((len(indent), int(node_id), start + int(length)))
        # The core prints a node's children in the order of a hash table.
        self._set_places(dict(sorted(places.items(), key=lambda each: (each[1].end, each[0]))))

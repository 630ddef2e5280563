"""The host slots in which a decode server keeps the KV of a retracted request."""

from collections.abc import Iterator
from typing import Any, cast

from slotsim.backend.sglang.census.holders import record_of
from slotsim.backend.sglang.features.host.pools import HostPool, pool_name
from slotsim.backend.sglang.stations.stepper import Stepper
from slotsim.invariants.holds import Hold, Party


def holds(stepper: Stepper) -> dict[str, list[Hold]]:
    found: dict[str, list[Hold]] = {}
    pools = stepper.reader.pools
    for party, name, backup in _backups(stepper) if "host-kv" in pools else ():
        for pool, slot_ids in _parts(backup):
            pages = cast("HostPool", pools[pool]).pages(slot_ids)
            found.setdefault(pool, []).append(Hold(party, name, pages))
    return found


def _backups(stepper: Stepper) -> Iterator[tuple[Party, str, Any]]:
    """From 1.0.1, the cache takes a backup over while it is being copied back."""
    for name, request in stepper.requests.items():
        yield "request", name, record_of(request).retraction_backup
    for _, backup in getattr(stepper.reader.tree.cache, "_pending_restore_backups", ()):
        yield "transfer", "restore", backup


def _parts(backup: Any) -> list[tuple[str, Any]]:
    """A draft's pool has no ids of its own, and a copy in plain tensors has none at all."""
    if backup is None or backup.host_indices is None:
        return []
    others = [each for each in backup.pool_transfers or () if each.indices_from_pool is None]
    parts = [(f"host-{pool_name(each.name)}", each.host_indices) for each in others]
    return [("host-kv", backup.host_indices), *parts]

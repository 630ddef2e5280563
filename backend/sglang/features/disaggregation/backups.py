"""The host slots in which a decode server keeps the KV of a retracted request."""

from typing import Any, cast

from slotsim.backend.sglang.census.holders import record_of
from slotsim.backend.sglang.features.host.pools import HostPool, pool_name
from slotsim.backend.sglang.stations.stepper import Stepper
from slotsim.invariants.holds import Hold


def holds(stepper: Stepper) -> dict[str, list[Hold]]:
    found: dict[str, list[Hold]] = {}
    pools = stepper.reader.pools
    for name, request in stepper.requests.items() if "host-kv" in pools else ():
        for pool, slot_ids in _parts(getattr(record_of(request), "retraction_backup", None)):
            pages = cast("HostPool", pools[pool]).pages(slot_ids)
            found.setdefault(pool, []).append(Hold("request", name, pages))
    return found


def _parts(backup: Any) -> list[tuple[str, Any]]:
    """A draft's pool has no ids of its own, and a copy in plain tensors has none at all."""
    if backup is None or backup.host_indices is None:
        return []
    others = [each for each in backup.pool_transfers or () if each.indices_from_pool is None]
    parts = [(f"host-{pool_name(each.name)}", each.host_indices) for each in others]
    return [("host-kv", backup.host_indices), *parts]

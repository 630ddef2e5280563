"""With a host cache, decode loads a part of a prompt itself while prefill writes the rest.

That part enters the request's row only once both are done. Until then a second lock keeps it.
"""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from slotsim.backend.sglang.census.holders import Holder, Receipt, receipt_of


def with_restores(holders: list[Holder], records: Mapping[str, Any]) -> list[Holder]:
    """`records` are decode's, of the requests whose prompts it has yet to take."""
    promised = {
        name: record
        for name, record in records.items()
        if record.prefix_match is not None and record.prefix_match.needs_local_restore
    }
    if not promised:
        return holders
    amended = []
    for holder in holders:
        if holder.party == "request" and (record := promised.get(holder.name)):
            amended.append(replace(holder, unfilled_tokens=record.prefix_match.restore_token_count))
            amended.append(replace(holder.with_lock_only(), receipt=_second_lock(record)))
        else:
            amended.append(holder)
    return amended


def _second_lock(record: Any) -> Receipt | None:
    if hasattr(record, "hicache_restore_lock"):
        lock = record.hicache_restore_lock
        return lock and receipt_of(lock.node, lock.receipt, window_released=lock.swa_released)
    receipt = getattr(record, "hicache_restore_lock_receipt", None)
    return receipt_of(record.hicache_restored_node, receipt)

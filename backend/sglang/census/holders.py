"""What requests and streaming sessions hold, in one shape for every release."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import torch
from msgspec import Struct

from slotsim.backend.sglang.census.extras import refuse_undeclared
from slotsim.invariants.holds import Party

FULL, WINDOW, STATE = 0, 1, 2
"""SGLang's numbers for the components of a tree node."""

_EMPTY_ENTRY = -1
"""A lazy ping-pong buffer marks an entry that has no slot with this."""

_KNOWN_TENSORS = {"mamba_pool_idx", "mamba_ping_pong_track_buffer", "mamba_cow_src_index"}


class Receipt(Struct, frozen=True, gc=False):
    """A holder's record of the lock that it took on a path of the tree."""

    node_id: int
    window_boundary: object
    """The mark on the topmost node of the window lock, or None if that lock reaches the root."""
    skipped_components: Collection[int]
    skipped_nodes: Mapping[int, Collection[int]]


class Holder(Struct, frozen=True, gc=False):
    party: Party
    name: str
    row: int | None
    borrowed_tokens: int
    """The row's first tokens are the tree's."""
    allocated_tokens: int
    state_ids: list[int]
    receipt: Receipt | None


def record_of(owner: Any) -> Any:
    """Where a request or a session keeps its slots: in its `kv` record, or once on itself."""
    return owner.kv if hasattr(owner.kv, "req_pool_idx") else owner


def session_slots(scheduler: Any) -> Mapping[str, Any]:
    cache = scheduler.tree_cache
    slots: Mapping[str, Any] = getattr(getattr(cache, "session", cache), "slots", {})
    return slots


def read_holders(
    requests: Mapping[str, Any], sessions: Mapping[str, Any], admitted: Collection[str]
) -> list[Holder]:
    """Both mappings are by the scenario's names. The `admitted` have a lock, but no row yet."""
    holders = []
    session_records = {id(slot.kv) for slot in sessions.values()}
    copied_rows = set()
    for name, request in requests.items():
        record = record_of(request)
        row = record.req_pool_idx
        if row is None and request.finished():
            # Its slots went back or to the tree, though it may still point at them.
            continue
        receipt = _receipt(request, row is not None or name in admitted)
        if record is request:
            copied_rows.add(row)
        if id(record) in session_records:
            holders.append(Holder("request", name, None, 0, 0, [], receipt))
        else:
            holders.append(_holder("request", name, request, receipt))
    for name, slot in sessions.items():
        receipt = _receipt(slot, True)
        if record_of(slot) is slot and slot.req_pool_idx in copied_rows:
            # The turn works on a copy of the session's fields, which is the newer of the two.
            holders.append(Holder("session", name, None, 0, 0, [], receipt))
        else:
            holders.append(_holder("session", name, slot, receipt))
    return holders


def _holder(party: Party, name: str, owner: Any, receipt: Receipt | None) -> Holder:
    record = record_of(owner)
    state_ids = []
    if record.mamba_pool_idx is not None:
        state_ids.append(record.mamba_pool_idx.item())
    if record.mamba_ping_pong_track_buffer is not None:
        tracked = record.mamba_ping_pong_track_buffer.tolist()
        state_ids += [slot for slot in tracked if slot != _EMPTY_ENTRY]
    allocated = 0 if owner.kv is None else owner.kv.kv_allocated_len
    borrowed = min(record.cache_protected_len, allocated)
    return Holder(party, name, record.req_pool_idx, borrowed, allocated, state_ids, receipt)


def _receipt(owner: Any, may_hold_lock: bool) -> Receipt | None:
    if hasattr(owner, "lock"):
        if owner.lock is None:
            return None
        node, params, window_released = owner.lock.node, owner.lock.receipt, owner.lock.swa_released
    elif may_hold_lock:
        node, params = owner.last_node, getattr(owner, "lock_receipt", owner)
        window_released = getattr(owner, "swa_prefix_lock_released", False)
    else:
        return None
    node_id = getattr(node, "id", node)
    if not isinstance(node_id, int):
        return None  # A turn's virtual node: its session has the lock.
    if hasattr(params, "component_lock_uuids"):
        boundary = params.component_lock_uuids.get(WINDOW)
    else:
        boundary = getattr(params, "swa_uuid_for_lock", None)
    skipped = getattr(params, "skipped_lock_components", ())
    if window_released:
        skipped = (*skipped, WINDOW, STATE)
    return Receipt(node_id, boundary, skipped, getattr(params, "skip_lock_node_ids", {}))


def refuse_unknown_slots(request: Any) -> None:
    """A fork's new slot field would show as a leak, which is not the engine's fault."""
    if not dataclasses.is_dataclass(request.kv):
        return
    for field in dataclasses.fields(request.kv):
        value = getattr(request.kv, field.name)
        if field.name not in _KNOWN_TENSORS and isinstance(value, torch.Tensor):
            refuse_undeclared(field.name, type(request.kv).__name__)

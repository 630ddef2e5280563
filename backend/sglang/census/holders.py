"""What a request, or whoever keeps its slots, holds, in one shape for every release."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from msgspec import Struct

from slotsim.backend.sglang.census.extras import refuse_undeclared
from slotsim.invariants.holds import Hold, Need, Party

FULL, WINDOW, STATE = 0, 1, 2
"""SGLang's numbers for the components of a tree node."""


def component_of(key: Any) -> int:
    """Unified memory numbers a window by its place among the pools, so any other is the window."""
    return int(key) if key in (FULL, STATE) else WINDOW


class Receipt(Struct, frozen=True, gc=False):
    """A holder's record of the lock that it took on a path of the tree."""

    node_id: int
    window_boundary: object
    """The mark on the topmost node of the window lock, or None if that lock reaches the root."""
    skipped_components: Collection[int]
    skipped_nodes: Mapping[int, Collection[int]]
    kv_boundary: object = None
    """The mark on the topmost node of a host lock on KV."""


class Holder(Struct, frozen=True, gc=False):
    party: Party
    name: str
    row: int | None
    borrowed_tokens: int
    """The row's first tokens are the tree's."""
    allocated_tokens: int
    record: Any
    """SGLang's own, for a pool to read its fields. None if it holds no slots."""
    receipt: Receipt | None
    needs: Mapping[str, Need] = {}
    """How much it may hold, by the pool's name."""
    host_receipt: Receipt | None = None
    holds: Mapping[str, Sequence[Hold]] = {}
    """What it holds besides its row and its record, by the pool's name."""
    unfilled_tokens: int = 0
    """The last of the borrowed tokens, which are promised but not in the row yet."""

    def with_lock_only(self) -> "Holder":
        return Holder(self.party, self.name, None, 0, 0, None, self.receipt)


def record_of(owner: Any) -> Any:
    """Where a request or a session keeps its slots: in its `kv` record, or once on itself."""
    return owner.kv if hasattr(owner.kv, "req_pool_idx") else owner


def length_of(request: Any) -> int:
    return len(request.origin_input_ids) + len(request.output_ids)


def request_holders(requests: Mapping[str, Any], admitted: Collection[str]) -> list[Holder]:
    """`requests` are by the scenario's names. The `admitted` have a lock, but no row yet."""
    holders = []
    for name, request in requests.items():
        has_row = record_of(request).req_pool_idx is not None
        # A finished one's slots went back or to the tree, though it may still point at them.
        if has_row or not request.finished():
            may_hold_lock = has_row or name in admitted
            holders.append(holder_of("request", name, request, may_hold_lock=may_hold_lock))
    return holders


def holder_of(party: Party, name: str, owner: Any, *, may_hold_lock: bool) -> Holder:
    record, receipt = record_of(owner), _receipt(owner, may_hold_lock)
    allocated = 0 if owner.kv is None else owner.kv.kv_allocated_len
    borrowed = min(record.cache_protected_len, allocated)
    return Holder(party, name, record.req_pool_idx, borrowed, allocated, record, receipt)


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
    return receipt_of(node, params, window_released=window_released)


def receipt_of(
    node: Any, params: Any, *, window_released: bool = False, on_host: bool = False
) -> Receipt | None:
    """`params` is what SGLang will give back to unlock the node, in any release's form."""
    node_id = getattr(node, "id", node)
    if not isinstance(node_id, int):
        return None  # A turn's virtual node: its session has the lock.
    marks = getattr(
        params, "component_host_lock_uuids" if on_host else "component_lock_uuids", None
    )
    if marks is not None:
        boundary = next((marks[key] for key in marks if component_of(key) == WINDOW), None)
    else:
        boundary = getattr(
            params, "swa_uuid_for_host_lock" if on_host else "swa_uuid_for_lock", None
        )
    skipped = tuple(map(component_of, getattr(params, "skipped_lock_components", ())))
    if window_released:
        skipped = (*skipped, WINDOW, STATE)
    skipped_nodes = getattr(params, "skip_lock_node_ids", {})
    return Receipt(node_id, boundary, skipped, skipped_nodes, marks.get(FULL) if marks else None)


def refuse_unknown_slots(request: Any, known_fields: Collection[str]) -> None:
    """A fork's new slot field would show as a leak, which is not the engine's fault."""
    if not dataclasses.is_dataclass(request.kv):
        return
    for field in dataclasses.fields(request.kv):
        value = getattr(request.kv, field.name)
        if field.name not in known_fields and isinstance(value, torch.Tensor):
            refuse_undeclared(field.name, type(request.kv).__name__)

"""The host locks of the Rust tree core, which has no getter for them.

Each is taken and given back by a call from Python, so the calls that reach the compiled core are
counted. That tells of the node which a lock was taken on, and not of those above that it covers.
"""

from collections import Counter
from typing import Any

from slotsim.backend.sglang.census.pools.base import Survey
from slotsim.backend.sglang.source import Function
from slotsim.invariants.holds import Lock


class _Counting:
    """It stands below the core's Python adapter, since that is under test."""

    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled
        self.host_locks: Counter[int] = Counter()
        self.inc_host_lock_ref = self._counted(compiled.inc_host_lock_ref, 1)
        self.dec_host_lock_ref = self._counted(compiled.dec_host_lock_ref, -1)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._compiled, name)
        if callable(value):
            setattr(self, name, value)  # The census calls the core for each node in each step.
        return value

    def _counted(self, real: Function, change: int) -> Function:
        # By this name `frames` knows that a panic of the core is the engine's, and not ours.
        def wrapper(node_id: int, *arguments: Any, **keywords: Any) -> Any:
            result = real(node_id, *arguments, **keywords)
            self.host_locks[node_id] += change
            if not self.host_locks[node_id]:
                del self.host_locks[node_id]
            return result

        return wrapper

    def reset(self) -> None:
        self._compiled.reset()
        self.host_locks.clear()


def count_host_locks(cache: Any) -> None:
    cache.tree_core._binding = _Counting(cache.tree_core._binding)


def counted_host_locks(survey: Survey) -> list[Lock]:
    """Beside the transfers whose receipts name each node. The root takes no host lock."""
    core = survey.tree.cache.tree_core._binding
    if not isinstance(core, _Counting):
        return []  # The host pool is not the tree's.
    holders: dict[int, list[str]] = {node_id: [] for node_id in core.host_locks}
    for holder in survey.holders:
        if receipt := holder.host_receipt:
            holders.setdefault(receipt.node_id, []).append(f"{holder.party} {holder.name}")
    return [
        Lock(survey.tree.name_of(node_id), core.host_locks[node_id], tuple(names))
        for node_id, names in holders.items()
        if node_id != survey.tree.root_id()
    ]

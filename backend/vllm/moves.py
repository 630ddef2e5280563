"""Note each reference that is taken or given up, with the line that asked, to lay blame."""

import functools
import sys
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from slotsim.backend.sites import site_at
from slotsim.invariants.step import Move

_Action = Literal["alloc", "free"]
_METHODS: dict[str, _Action] = {"get_new_blocks": "alloc", "touch": "alloc", "free_blocks": "free"}


class MoveRecorder:
    def __init__(self, block_pools: Mapping[str, Any]) -> None:
        self._moves: list[Move] = []
        for name, pool in block_pools.items():
            for method, action in _METHODS.items():
                setattr(pool, method, self._recording(name, action, getattr(pool, method)))

    def take(self) -> tuple[Move, ...]:
        moves, self._moves = tuple(self._moves), []
        return moves

    def _recording(self, pool: str, action: _Action, method: Any) -> Any:
        @functools.wraps(method)
        def wrapper(wanted: Any, *rest: Any, **keywords: Any) -> Any:
            """`wanted` is a count of new blocks, or the blocks themselves."""
            given = list(wanted) if isinstance(wanted, Iterable) else wanted
            drawn, caller = method(given, *rest, **keywords), sys._getframe(1)
            blocks = given if isinstance(given, list) else drawn
            if ids := tuple(block.block_id for block in blocks if not block.is_null):
                self._moves.append(Move(pool, action, ids, site_at(caller.f_code, caller.f_lineno)))
            return drawn

        return wrapper

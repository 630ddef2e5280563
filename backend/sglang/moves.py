"""Note each alloc and free with the line that asked for it, for a replay that must lay blame.

SGLang has many ways in and out of a pool. So this compares what the allocators have before and
after each call, which is slow, but the same for every release and every path.
"""

import functools
import re
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

import numpy as np

from slotsim.backend.sglang.census.pools.base import EnginePool
from slotsim.backend.sglang.frames import is_engine_file
from slotsim.backend.sglang.model.storage import Array
from slotsim.backend.sglang.source import Function
from slotsim.backend.sites import site_at
from slotsim.invariants.step import Move, Site
from slotsim.invariants.violation import joined

_METHOD = re.compile(r"(alloc|free)($|_)")
"""Opening or ending a group is among these, so that the calls inside it are no moves."""
_POOL_CODE = re.compile(
    r"mem_cache/(allocator/|kv/|pool_host/|\w*(memory_pool(_host)?|_storage|checkpoint_pool)\.py)"
)


class MoveRecorder:
    def __init__(self, pools: Sequence[EnginePool], outer: object) -> None:
        """`outer` is the KV allocator that the scheduler calls, which may contain two others."""
        self._pools = pools
        self._moves: list[Move] = []
        self._inside = False
        owners = {id(owner): owner for owner in [outer, *(pool.allocator for pool in pools)]}
        for owner in owners.values():
            for name in dir(type(owner)):
                if _METHOD.match(name) and callable(getattr(type(owner), name)):
                    setattr(owner, name, self._recording(getattr(owner, name)))

    def take(self) -> tuple[Move, ...]:
        moves, self._moves = tuple(self._moves), []
        return moves

    def _recording(self, method: Function) -> Function:
        @functools.wraps(method)
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            if self._inside:
                return method(*arguments, **keywords)
            before, self._inside = list(map(_tally, self._pools)), True
            try:
                return method(*arguments, **keywords)
            finally:
                self._inside = False
                self._note(before, _caller(sys._getframe(1)))

        return wrapper

    def _note(self, before: list[Array], site: Site) -> None:
        for pool, old in zip(self._pools, before, strict=True):
            change = _tally(pool) - old
            if taken := (np.flatnonzero(change < 0) - 1).tolist():
                self._moves.append(Move(pool.name, "alloc", tuple(taken), site))
            if given := (np.flatnonzero(change > 0) - 1).tolist():
                self._moves.append(Move(pool.name, "free", tuple(given), site))


def _tally(pool: EnginePool) -> Array:
    """How often the allocator has each id from -1 up. Ids further out count at the ends."""
    ids = joined([pool.free_ids(), *(hold.ids for hold in pool.set_aside())])
    end = pool.first_id + pool.size
    return np.bincount(ids.clip(-1, end) + 1, minlength=end + 2)


def _caller(frame: FrameType) -> Site:
    while frame.f_back is not None:
        filename = frame.f_code.co_filename
        if is_engine_file(filename) and not _POOL_CODE.search(filename):
            break
        frame = frame.f_back
    return site_at(frame.f_code, frame.f_lineno)

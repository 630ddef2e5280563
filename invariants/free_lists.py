"""Free lists of any size: what has changed in one, and one that stays on its device."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotsim.invariants.holds import Ids

IdArray = NDArray[np.int64]
Changes = tuple[list[IdArray], list[IdArray]]
"""The ids that have left a list, and those that have come. One that only moved may be in both."""


class OnDevice(Sequence[int]):
    """A free list that answers where it is. Only a report brings its ids to the host."""

    @abstractmethod
    def completes(self, held: IdArray, first_id: int) -> bool:
        """Whether it and `held` have each id from `first_id` on once, and no other."""

    @abstractmethod
    def has_any(self, ids: IdArray) -> bool: ...

    @abstractmethod
    def copy(self) -> "OnDevice": ...

    @abstractmethod
    def changes_since(self, earlier: Any, first_id: int, size: int) -> Changes:
        """`earlier` is a copy. Ids outside the pool may all be given as one such id."""


class LastReading:
    """A copy of a free list, to compare the next reading with."""

    _ids: IdArray
    _bytes: bytes
    _offset: int
    """Where in `_bytes` the ids begin."""

    def __init__(self, free: Ids, first_id: int, size: int) -> None:
        self._first_id, self._size = first_id, size
        self._on_device = free.copy() if isinstance(free, OnDevice) else None
        self._keep(np.asarray(free if self._on_device is None else (), np.int64))

    def move_to(self, free: Ids) -> Changes:
        """Every place is compared, so it does not matter who wrote to the list, or how."""
        if (earlier := self._on_device) is not None:
            if isinstance(free, OnDevice):
                self._on_device = free.copy()
                return free.changes_since(earlier, self._first_id, self._size)
            self._on_device = None
            self._keep(np.asarray(earlier))
        old, new = self._ids, np.ascontiguousarray(free, np.int64)
        shift = _likely_shift(old, new)
        start, end = max(-shift, 0), min(len(new), len(old) - shift)
        before, now = old[start + shift : end + shift], new[start:end]
        left = [part for part in (old[: start + shift], old[end + shift :]) if len(part)]
        came = [part.copy() for part in (new[:start], new[end:]) if len(part)]
        self._offset += (start + shift) * old.itemsize
        # This is a `memcmp`, which takes two thirds of the time of any comparison in NumPy.
        if not self._bytes.startswith(now.data, self._offset):
            differs = before != now
            left.append(before[differs])
            came.append(now[differs])
        if came:
            self._keep(new)
        else:
            self._ids = before
        return left, came

    def _keep(self, ids: IdArray) -> None:
        self._bytes, self._offset = ids.tobytes(), 0
        self._ids = np.frombuffer(self._bytes, np.int64)


def _likely_shift(old: IdArray, new: IdArray) -> int:
    """How far to the front most ids have moved. A wrong guess only makes the changes longer."""
    if not (len(old) and len(new)):
        return 0
    middle = len(new) // 2
    for shift in (len(old) - len(new), 0):
        if 0 <= middle + shift < len(old) and old[middle + shift] == new[middle]:
            return shift
    return int((old == new[middle]).argmax()) - middle

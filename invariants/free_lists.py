"""Free lists of any size: what has changed in one, and one that stays on its device."""

from abc import abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from slotsim.invariants.holds import Ids

IdArray = NDArray[np.int64]
Changes = tuple[list[IdArray], list[IdArray]]
"""The ids that have left a list, and those that have come. One that only moved may be in both."""

LONG_LIST = 2**17
"""A shorter one stays in the processor's cache, beside a whole copy."""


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


def is_on_device(free: Ids) -> TypeGuard[OnDevice]:
    """For an abstract class, `isinstance` is several times slower."""
    return OnDevice in type(free).__mro__


class LastReading:
    """A free list as it was, to compare the next reading with.

    Most of a long list is the ids that were never handed out, which count up by one. Those are kept
    as a range, and only the others are copied. That halves the memory that a comparison reads.
    """

    _ids: IdArray
    """Those that are not in `_run`."""
    _bytes: bytes
    _offset: int
    """Where in `_bytes` the ids begin."""

    def __init__(self, free: Ids, first_id: int, size: int) -> None:
        self._first_id, self._size = first_id, size
        self._on_device = free.copy() if is_on_device(free) else None
        self._run, others = _split(free if self._on_device is None else ())
        self._keep(others)

    def move_to(self, free: Ids) -> Changes:
        """Every place is compared, so it does not matter who wrote to the list, or how."""
        if (earlier := self._on_device) is not None:
            if is_on_device(free):
                self._on_device = free.copy()
                return free.changes_since(earlier, self._first_id, self._size)
            self._on_device, self._run = None, range(0)
            self._keep(np.asarray(earlier))
        elif is_on_device(free):  # It has grown long enough to stay there.
            self._on_device = free.copy()
        if not self._run:  # To lose or gain a run changes every id, so a lost one is not sought.
            return self._move_others_to(np.ascontiguousarray(free, np.int64))
        before, (self._run, others) = self._run, _split(free)
        left, came = self._move_others_to(others)
        return left + _outside(before, self._run), came + _outside(self._run, before)

    def _move_others_to(self, new: IdArray) -> Changes:
        old = self._ids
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


def _split(free: Ids) -> tuple[range, IdArray]:
    """The run of consecutive ids that is nearly all of a long list, and the other ids."""
    ids = np.ascontiguousarray(free, np.int64)
    if len(ids) < LONG_LIST:
        return range(0), ids
    view, middle, margin = ids.data, len(ids) // 2, len(ids) // 16

    def lead(place: int) -> int:
        return view[place] - place

    if not lead(margin) == lead(middle) == lead(len(ids) - 1 - margin):
        return range(0), ids  # With more of the others, a whole copy is quicker.
    # This reads every id. Each place at which the ids stop rising is marked, and so is the last.
    stops = bytearray(b"\1") * len(ids)
    np.less_equal(ids[1:], ids[:-1], out=np.frombuffer(stops, np.bool_)[:-1])
    rising = range(stops.rfind(1, 0, middle) + 1, stops.find(1, middle) + 1)
    # Where ids rise, their lead never falls. So all between two equal leads are consecutive.
    start = rising.start + bisect_left(rising, lead(middle), key=lead)
    end = rising.start + bisect_right(rising, lead(middle), key=lead)
    return range(view[start], view[end - 1] + 1), np.concatenate([ids[:start], ids[end:]])


def _outside(run: range, other: range) -> list[IdArray]:
    ends = (run.start, min(run.stop, other.start)), (max(run.start, other.stop), run.stop)
    return [np.arange(start, stop, dtype=np.int64) for start, stop in ends if start < stop]


def _likely_shift(old: IdArray, new: IdArray) -> int:
    """How far to the front most ids have moved. A wrong guess only makes the changes longer."""
    if not (len(old) and len(new)):
        return 0
    middle = len(new) // 2
    for shift in (len(old) - len(new), 0):
        if 0 <= middle + shift < len(old) and old[middle + shift] == new[middle]:
            return shift
    return int((old == new[middle]).argmax()) - middle

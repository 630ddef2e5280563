"""Rows of integers that grow cheaply and pack small, and numbers for the things that they name."""

import zlib
from array import array
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Rows = NDArray[np.integer]
Item = TypeVar("Item", bound=Hashable)


class Table:
    """Rows in the order of their first column, which is the step."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._cells = array("i")

    def __len__(self) -> int:
        return len(self._cells) // self._width

    def add(self, rows: ArrayLike) -> None:
        self._cells.frombytes(np.asarray(rows, dtype=np.int32).tobytes())

    def cut(self, step: int, opening: ArrayLike = ()) -> None:
        """Put `opening` in place of the rows before `step`."""
        rows, self._cells = self.rows(), array("i")
        self.add(opening)
        self.add(rows[rows[:, 0] >= step])

    def rows(self) -> Rows:
        """A view, which must be let go before the next `add`."""
        return np.frombuffer(self._cells, dtype=np.int32).reshape(-1, self._width)

    def packed(self) -> bytes:
        """Column after column, as differences: a batch's strided ids then all but vanish."""
        packer = zlib.compressobj()
        columns = (np.diff(column, prepend=np.int32(0)) for column in self.rows().T)
        return b"".join([*(packer.compress(c.astype("<i4").data) for c in columns), packer.flush()])


class Numbering(Generic[Item]):
    """Gives each distinct item the next number."""

    def __init__(self, first: Iterable[Item] = ()) -> None:
        self._items = list(first)
        self._numbers = {item: number for number, item in enumerate(self._items)}

    def __getitem__(self, item: Item) -> int:
        number = self._numbers.setdefault(item, len(self._items))
        if number == len(self._items):
            self._items.append(item)
        return number

    def item(self, number: int) -> Item:
        return self._items[number]

    def items(self) -> list[Item]:
        return list(self._items)


def runs(step: int, slots: NDArray[np.intp], *values: NDArray[np.int32]) -> Rows:
    """A row of step, first slot, slot count and values for each run of like, consecutive slots."""
    if not len(slots):
        return np.empty((0, 3 + len(values)), dtype=np.int32)
    begins = np.ones(len(slots), dtype=np.bool_)
    begins[1:] = slots[1:] != slots[:-1] + 1
    for column in values:
        begins[1:] |= column[1:] != column[:-1]
    firsts = np.flatnonzero(begins)
    counts = np.diff(firsts, append=len(slots))
    columns = (np.full(len(firsts), step), slots[firsts], counts, *(c[firsts] for c in values))
    return np.column_stack(columns)

"""Find which slots and table entries lie under some elements of a tensor.

SGLang reaches its pools through many views, and unified memory lays several pools over the same
bytes. So they are told by address.
"""

import functools
from collections.abc import Sequence
from typing import Any, overload

import numpy as np
import torch
from numpy.typing import NDArray

Ids = NDArray[np.int64]


class Region:
    """A pool or a table: an id for each row of a tensor, or for each of its cells.

    An id is touched if the first element of its row is. Id 0 is where the writes of padding go.
    """

    def __init__(self, name: str, tensor: torch.Tensor, *, by_cell: bool) -> None:
        self.name = name
        self._view = tensor.numpy()
        self._width = tensor.shape[1] if by_cell else 1
        self._address, self._cell_bytes = tensor.data_ptr(), tensor.element_size()
        self._row_bytes = tensor.stride(0) * self._cell_bytes
        self._by_cell = by_cell

    def ids_under(self, addresses: Ids, element_bytes: int) -> Ids:
        rows, offsets = np.divmod(addresses + (element_bytes - 1 - self._address), self._row_bytes)
        columns, within = np.divmod(offsets, self._cell_bytes)
        is_hit = (rows > 0) & (rows < len(self._view))
        if self._by_cell:
            is_hit &= (columns < self._width) & (within < element_bytes)
            return np.unique(rows[is_hit] * self._width + columns[is_hit])
        return np.unique(rows[is_hit & (offsets < element_bytes)])

    def contents(self, ids: Ids) -> NDArray[Any]:
        """A row for each id."""
        found = self._view[np.divmod(ids, self._width) if self._by_cell else ids]
        return found if found.ndim > 1 else found[:, None]


class Indexed(Sequence[int]):
    """The ids of a region under `tensor[index]`. Few are ever compared, so they are found late."""

    def __init__(self, region: Region, tensor: torch.Tensor, index: Any) -> None:
        with torch._C.DisableTorchFunction():
            self._region, self._tensor, self._index = region, tensor, _copy_of(index)

    @functools.cached_property
    def ids(self) -> Ids:
        with torch._C.DisableTorchFunction():
            addresses = _addresses(self._tensor, self._index)
            return self._region.ids_under(addresses, self._tensor.element_size())

    def __array__(self, *_: object, **__: object) -> Ids:
        return self.ids

    def __len__(self) -> int:
        return len(self.ids)

    @overload
    def __getitem__(self, at: int) -> int: ...
    @overload
    def __getitem__(self, at: slice) -> Sequence[int]: ...
    def __getitem__(self, at: int | slice) -> Any:
        return self.ids[at].tolist()


def is_view(index: Any) -> bool:
    """Such an index copies nothing, so to take it reads nothing."""
    parts = index if isinstance(index, tuple) else (index,)
    return all(part is None or part is ... or isinstance(part, int | slice) for part in parts)


def _copy_of(index: Any) -> Any:
    """An index may be a view of the token table or of a free list, which change later."""
    if isinstance(index, torch.Tensor):
        return index.clone()
    if isinstance(index, tuple):
        return tuple(map(_copy_of, index))
    return index.copy() if isinstance(index, list | np.ndarray) else index


def _addresses(tensor: torch.Tensor, index: Any) -> Ids:
    if is_view(index):
        tensor, index = tensor[index], ...
    offsets = torch.zeros((), dtype=torch.int64)
    for axis, (size, stride) in enumerate(zip(tensor.shape, tensor.stride(), strict=True)):
        steps = (torch.arange(size) * stride).view(size, *[1] * (tensor.dim() - axis - 1))
        offsets = offsets + steps.expand(tensor.shape)[index]
    addresses: Ids = offsets.numpy().ravel() * tensor.element_size() + tensor.data_ptr()
    return addresses

"""Keep hashes in SGLang's own tensors, so that every copy and clear acts on them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from slotsim.backend.operations import Access, Space
from slotsim.backend.sglang import device

Array = NDArray[Any]
Route = Callable[[Array], Array]
"""Gives the row of each id, where a table stands between them."""


def on_host(tensor: torch.Tensor) -> Array:
    """The tensor as an array: a view on a CPU, and a copy from a GPU."""
    return tensor.numpy() if tensor.is_cpu else tensor.numpy(force=True)


class Views:
    """`on_host` for tensors of ids that are read again and again, since `numpy()` is slow.

    A view shows every later write, and keeps its address from being used again.
    """

    def __init__(self, most: int = 1) -> None:
        self.most = most
        """How many it keeps."""
        self._by_place: dict[object, Array] = {}

    def of(self, ids: torch.Tensor) -> Array:
        if ids.dtype is not torch.int64 or not ids.is_cpu:
            return on_host(ids).astype(np.int64, copy=False)
        place = ids.data_ptr(), ids.numel(), ids.stride()
        if (view := self._by_place.get(place)) is None:
            if len(self._by_place) >= self.most:
                self._by_place.clear()
            view = self._by_place[place] = ids.numpy()
        return view


class Cells:
    """A tensor with one row for each slot, read and written by slot id from the host."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor = tensor
        self._view = tensor.numpy() if tensor.is_cpu else None

    def read(self, *index: Any) -> Array:
        if self._view is not None:
            found: Array = self._view[index]
            return found
        return on_host(self._tensor[self._on_device(index)])

    def read_clipped(self, slot_ids: Array) -> Array:
        """For the census, which must survive ids outside the pool in order to report them."""
        if (view := self._view) is None:
            return self.read(np.minimum(np.maximum(slot_ids, 0), len(self._tensor) - 1))
        if view.flags.c_contiguous:  # Of any other array, `take` first makes a copy.
            return view.take(slot_ids, axis=0, mode="clip")
        found: Array = view[np.minimum(np.maximum(slot_ids, 0), len(view) - 1)]
        return found

    def write(self, slot_ids: Any, values: Any) -> None:
        if self._view is not None:
            self._view[slot_ids] = values
            return
        rows = torch.as_tensor(np.asarray(values)).to(self._tensor.device, self._tensor.dtype)
        self._tensor[self._on_device((slot_ids,))] = rows

    def _on_device(self, index: tuple[Any, ...]) -> tuple[Any, ...]:
        if isinstance(index[-1], slice):
            return index
        ids = np.asarray(index[0], dtype=np.int64)
        # A bad index would be a device-side assert, which no later run in the process survives.
        if ids.size and not -len(self._tensor) <= ids.min() <= ids.max() < len(self._tensor):
            raise IndexError(f"an index is out of bounds for {len(self._tensor)} slots")
        return (torch.as_tensor(ids, device=self._tensor.device),)


class _PoolCells(Cells):
    """The slots of a pool. A forward that goes to them is noted, and so are SGLang's own calls."""

    def __init__(self, cells: Cells, pool: str) -> None:
        self._cells, self._pool, self._device = cells, pool, device.current()
        if cells._view is not None:
            self._device.watch(pool, cells._tensor, by_cell=isinstance(cells, _SharedCells))

    def read(self, *index: Any) -> Array:
        if (forward := self._device.forward) is not None:
            forward.reads(self._pool, index[0])
        return self._cells.read(*index)

    def read_clipped(self, slot_ids: Array) -> Array:
        if (forward := self._device.forward) is not None:
            forward.reads(self._pool, slot_ids)
        return self._cells.read_clipped(slot_ids)

    def write(self, slot_ids: Any, values: Any) -> None:
        self._cells.write(slot_ids, values)
        if (forward := self._device.forward) is not None:
            forward.writes(self._pool, slot_ids)
        elif self._device.is_watching:  # A kernel after the model's, such as a verify's commit.
            written = Access(self._pool, np.array(slot_ids))  # type: ignore[arg-type]
            self._device.stream().touch(writes=[written], lane="forward")


class Table(Cells):
    """A table that the scheduler writes, and from which a forward plans."""

    def __init__(self, tensor: torch.Tensor, name: str) -> None:
        super().__init__(tensor)
        self._name, self._device, self._width = name, device.current(), tensor.shape[-1]
        if tensor.is_cpu:
            self._device.watch(name, tensor, by_cell=tensor.dim() > 1)

    def entries(self, ids: Array) -> Array:
        self.note(ids)
        return self.read(ids)

    def row(self, row: int, start: int, end: int) -> Array:
        first = row * self._width
        self.note(range(first + start, first + end))
        return self.read(row, slice(start, end))

    def note(self, ids: Array | range) -> None:
        if (forward := self._device.forward) is not None:
            forward.plans_from(self._name, ids if isinstance(ids, range) else ids.copy())


def token_table(runner: Any) -> Table:
    tensor = runner.req_to_token_pool.req_to_token
    space = Space("req", tensor.shape[1], "the token table")
    device.current().lanes.races.spaces["token-table"] = space
    return Table(tensor, "token-table")


class _SharedCells(Cells):
    """With `dcp_size`, a row stands for one id on each rank. The other ranks would copy and clear
    their rows as this one does, so their words are kept beside its own."""

    def read(self, *index: Any) -> Array:
        return super().read(*np.divmod(index[0], self._tensor.shape[1]))

    def read_clipped(self, slot_ids: Array) -> Array:
        return self.read(np.minimum(np.maximum(slot_ids, 0), self._tensor.numel() - 1))

    def write(self, slot_ids: Any, values: Any) -> None:
        super().write(np.divmod(slot_ids, self._tensor.shape[1]), values)


class _RoutedCells(Cells):
    def __init__(self, cells: Cells, route: Route) -> None:
        self._cells, self._route = cells, route

    def read(self, *index: Any) -> Array:
        return self._cells.read(self._route(index[0]))

    def read_clipped(self, slot_ids: Array) -> Array:
        return self._cells.read_clipped(self._route(slot_ids))

    def write(self, slot_ids: Any, values: Any) -> None:
        self._cells.write(self._route(np.asarray(slot_ids)), values)


def slots_of(pool: str, cells: Cells, route: Route | None) -> Cells:
    slots = _PoolCells(cells, pool)
    return slots if route is None else _RoutedCells(slots, route)


def words(tensor: torch.Tensor, ranks: int = 1) -> Cells:
    """The first 32 bits of each slot, whatever type SGLang takes them for."""
    rows = tensor.view(len(tensor), -1).view(torch.int32)
    return Cells(rows[:, 0]) if ranks == 1 else _SharedCells(rows[:, :ranks])


class KeyValues:
    """A token's key is the hash up to it, and its value is the term that it adds to the hash."""

    def __init__(self, pool: Any, name: str, ranks: int = 1, route: Route | None = None) -> None:
        # MLA has one latent row for a token, so the two share it.
        is_latent = not hasattr(pool, "k_buffer")
        halves = (
            pool.kv_buffer[0].chunk(2, -1) if is_latent else (pool.k_buffer[0], pool.v_buffer[0])
        )
        self.keys, self.values = (slots_of(name, words(half, ranks), route) for half in halves)

    def hashes(self, slot_ids: Array) -> Array:
        return self.keys.read_clipped(slot_ids).astype(np.int64)

    def terms(self, slot_ids: Array) -> Array:
        return self.values.read(slot_ids).astype(np.int64)

    def attend(self, slot_ids: Array) -> int:
        return int(self.values.read(slot_ids).sum(dtype=np.int64))

    def write(self, slot_ids: Array, hashes: Array, terms: Array) -> None:
        self.keys.write(slot_ids, hashes)
        self.values.write(slot_ids, terms)

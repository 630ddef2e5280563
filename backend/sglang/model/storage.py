"""Keep hashes in SGLang's own tensors, so that every copy and clear acts on them."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Array = NDArray[Any]


def on_host(tensor: torch.Tensor) -> Array:
    """The tensor as an array: a view on a CPU, and a copy from a GPU."""
    return tensor.numpy(force=not tensor.is_cpu)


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
        if self._view is not None and self._view.flags.c_contiguous:
            return self._view.take(slot_ids, axis=0, mode="clip")
        return self.read(np.minimum(np.maximum(slot_ids, 0), len(self._tensor) - 1))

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


def words(tensor: torch.Tensor) -> Cells:
    """The first 32 bits of each slot, whatever type SGLang takes them for."""
    return Cells(tensor.view(len(tensor), -1).view(torch.int32)[:, 0])


class KeyValues:
    """A token's key is the hash up to it, and its value is the term that it adds to the hash."""

    def __init__(self, pool: Any) -> None:
        self.keys = words(pool.k_buffer[0])
        self.values = words(pool.v_buffer[0])

    def hashes(self, slot_ids: Array) -> Array:
        return self.keys.read_clipped(slot_ids).astype(np.int64)

    def attend(self, slot_ids: Array) -> int:
        return int(self.values.read(slot_ids).sum(dtype=np.int64))

    def write(self, slot_ids: Array, hashes: Array, terms: Array) -> None:
        self.keys.write(slot_ids, hashes)
        self.values.write(slot_ids, terms)


def full_attention(runner: Any) -> KeyValues:
    pool = runner.token_to_kv_pool
    return KeyValues(getattr(pool, "full_kv_pool", pool))

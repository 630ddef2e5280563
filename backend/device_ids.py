"""A large free list on a GPU is checked there, so that only the verdict comes back."""

from typing import Any, overload

import numpy as np
import torch
from torch import Tensor

from slotsim.invariants.free_lists import Changes, IdArray, OnDevice

_LEAST_IDS = 4096
"""A shorter list comes to the host in less time than a few kernels take to launch."""


def is_left_in_place(ids: Tensor) -> bool:
    return not ids.is_cpu and ids.numel() >= _LEAST_IDS


class DeviceIds(OnDevice):
    """No id is used as an index unchecked: a device-side assert would end the whole process."""

    def __init__(self, ids: Tensor) -> None:
        self._ids = ids.long()

    def completes(self, held: IdArray, first_id: int) -> bool:
        ids = torch.cat([self._ids, self._beside(held)])
        marks = torch.zeros(len(ids) + 2, dtype=torch.bool, device=ids.device)
        marks.index_fill_(0, _places(ids, first_id, len(ids)), True)
        return bool(marks[1:-1].all())  # With as many claims as ids, each is then there once.

    def has_any(self, ids: IdArray) -> bool:
        return bool(torch.isin(self._ids, self._beside(ids)).any())

    def copy(self) -> "DeviceIds":
        return DeviceIds(self._ids.clone())

    def changes_since(self, earlier: "DeviceIds", first_id: int, size: int) -> Changes:
        gains = self._ids.new_zeros(size + 2)
        for ids, sign in ((self._ids, 1), (earlier._ids, -1)):
            gains.index_add_(0, _places(ids, first_id, size), torch.full_like(ids, sign))
        places = gains.nonzero().flatten()
        changed, counts = torch.stack([places + (first_id - 1), gains[places]]).numpy(force=True)
        return [changed.repeat(np.maximum(-counts, 0))], [changed.repeat(np.maximum(counts, 0))]

    def _beside(self, ids: IdArray) -> Tensor:
        return torch.from_numpy(ids).to(self._ids.device, non_blocking=True)

    def __len__(self) -> int:
        return self._ids.numel()

    def __array__(self, *_: object, **__: object) -> IdArray:
        return self._ids.numpy(force=True)

    def __iter__(self) -> Any:
        return iter(self._ids.tolist())

    @overload
    def __getitem__(self, at: int) -> int: ...
    @overload
    def __getitem__(self, at: slice) -> list[int]: ...
    def __getitem__(self, at: int | slice) -> Any:
        return self._ids[at].tolist()


def _places(ids: Tensor, first_id: int, size: int) -> Tensor:
    """From 1 on. The places at the two ends take all ids that are outside the pool."""
    return (ids - (first_id - 1)).clamp_(0, size + 1)

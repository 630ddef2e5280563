"""The `host-sync` fault: four ways in which pool code has made the host wait for the device.

Each gives the same values as the method that it overrides, so only `--check sync` can tell.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from slotsim.backend.builtin.memory import Work
from slotsim.backend.builtin.torch_pool import TorchFreeList, TorchMemory


class ListIndexedFreeList(TorchFreeList):
    def take(self, count: int) -> Tensor:
        slots = self.ids[list(range(count))]
        self.ids = self.ids[count:]
        return slots


class HostSync(TorchMemory):
    def track_indices(self, works: Sequence[Work]) -> Tensor:
        """A scalar read for each request."""
        slot_ids = [0 if work.track is None else work.track.item() for work in works]
        return self.device.upload(slot_ids)

    def free_list(self, size: int) -> TorchFreeList:
        """Indexing with a Python list."""
        return ListIndexedFreeList(self, size)

    def append_free(self, free_ids: Tensor, slots: Tensor) -> Tensor:
        """To the host with `tolist`, and back."""
        returned = torch.tensor(slots.tolist(), dtype=slots.dtype, device=slots.device)
        return torch.cat([free_ids, returned])

    def clear_states(self, slots: Tensor) -> None:
        """Clearing by assigning a Python scalar."""
        for states in (self.storage.states.conv, self.storage.states.temporal):
            states[slots] = 0

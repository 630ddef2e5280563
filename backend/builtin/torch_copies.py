"""Copies between the torch pool and pinned host memory. None makes the host wait.

Device ids stay on the device, where a kernel gathers or scatters the rows through a staging
tensor. Host ids are known on the host, so each run of them is one copy that does not block.
"""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from slotsim.backend.builtin.config import Settings
from slotsim.backend.builtin.memory import Cargo
from slotsim.backend.builtin.plain_pool import PlainMemory
from slotsim.backend.builtin.torch_device import Device
from slotsim.backend.builtin.torch_storage import TorchStorage


class TorchCopies:
    def __init__(self, host: Settings, storage: TorchStorage, device: Device) -> None:
        self.device = device
        self.storage = storage
        self.pages = storage.kv.view(-1, host.page_size)
        self.host = PlainMemory(host)
        self.host_pages = device.pinned(host.page_count + 1, host.page_size)
        self.host_states = device.pinned(host.state_count + 1)
        # The census reads the same bytes, as arrays.
        self.host.storage.kv = self.host_pages.numpy()
        self.host.storage.states = self.host.storage.cached_states = self.host_states.numpy()

    def write(self, source: Cargo, target: Cargo) -> Callable[[], None]:
        """Queue the copy. Only calling the result waits for it, as with `load`."""
        with self.device.on_stream("write", *source):
            if len(source.pages):
                _to_host(self.pages[source.pages].long(), self.host_pages, target.pages)
            if len(source.states):
                hashes = self.storage.read_hashes(self.storage.states, source.states)
                _to_host(hashes, self.host_states, target.states)
            return self.device.mark()

    def load(self, source: Cargo, target: Cargo) -> Callable[[], None]:
        with self.device.on_stream("load", *target):
            if len(source.pages):
                self.pages[target.pages] = self.staged(self.host_pages, source.pages).int()
            if len(source.states):
                hashes = self.staged(self.host_states, source.states)
                self.storage.write_hashes(target.states, hashes)
            return self.device.mark()

    def staged(self, pinned: Tensor, ids: Sequence[int]) -> Tensor:
        runs = [pinned[run].to(self.device.where, non_blocking=True) for run, _ in _runs(ids)]
        return torch.cat(runs)


def _to_host(staged: Tensor, pinned: Tensor, ids: Sequence[int]) -> None:
    for run, places in _runs(ids):
        pinned[run].copy_(staged[places], non_blocking=True)


def _runs(ids: Sequence[int]) -> Iterator[tuple[slice, slice]]:
    """Each run of consecutive ids, and where it is among them."""
    start = 0
    for end in range(1, len(ids) + 1):
        if end == len(ids) or ids[end] != ids[end - 1] + 1:
            yield slice(ids[start], ids[end - 1] + 1), slice(start, end)
            start = end

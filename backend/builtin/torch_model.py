"""The stand-in model on a device. It computes what `plain_model.py` does, without reading a value.

A forward's input is a table with a line for each request: the columns below, then the request's
places in `kv`, then the same in `swa`. Its places are those of the far end of its window, of its
last token, and of each new token.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from slotsim.backend.builtin.config import Settings
from slotsim.backend.builtin.torch_device import Device
from slotsim.backend.builtin.torch_storage import TorchStorage
from slotsim.tokens import MODULUS, next_token, term

ROW, STATE, TRACK, START, COUNT, TRACK_OFFSET, PLACES = range(7)
FAR, LAST, NEW = range(3)


class TorchModel:
    def __init__(self, settings: Settings, storage: TorchStorage, device: Device) -> None:
        self.pools = settings.sim.pools
        self.storage = storage
        self.device = device
        self._graphs: dict[int, tuple[Tensor, Callable[[], Tensor]]] = {}

    def prefill(self, table: Tensor, tokens: Tensor) -> Tensor:
        """One request's chunk. It gives the token after the last."""
        positions = table[:, START, None] + self.device.arange(0, len(tokens))
        terms = term(tokens[None], positions)
        hashes = (self.prefix_hashes(table)[:, None] + terms.cumsum(dim=1)) % MODULUS
        return next_token(self.store(table, hashes))

    def decode(self, table: Tensor) -> Tensor:
        """A token for each draft of each request, from a graph for the next power of two lines.

        The spare lines are zeros, so they write only to the dummy slots.
        """
        line_count = 1 << (len(table) - 1).bit_length()
        if line_count not in self._graphs:
            fixed = self.device.zeros(line_count, table.shape[1])
            self._graphs[line_count] = fixed, self.device.capture(lambda: self._decode(fixed))
        padded, replay = self._graphs[line_count]
        padded.zero_()
        padded[: len(table)] = table
        return replay()[: len(table)]

    def _decode(self, table: Tensor) -> Tensor:
        hashed, token = self.prefix_hashes(table), self.storage.last_token[table[:, ROW]]
        columns = []
        for draft in range(_places(table)[0].shape[1] - NEW):
            hashed = (hashed + term(token, table[:, START] + draft)) % MODULUS
            token = next_token(hashed)
            columns.append(hashed)
        hashes = torch.stack(columns, dim=1)
        self.store(table, hashes)
        return next_token(hashes)

    def prefix_hashes(self, table: Tensor) -> Tensor:
        storage = self.storage
        if "mamba" in self.pools:
            return storage.read_hashes(storage.states, table[:, STATE])
        kv, swa = _places(table)
        hashes = storage.kv[kv[:, LAST]].long()
        if "swa" in self.pools:
            hashes = hashes + storage.swa[swa[:, FAR]] - storage.kv[kv[:, FAR]]
        return hashes % MODULUS * (table[:, START] > 0)

    def store(self, table: Tensor, hashes: Tensor) -> Tensor:
        """Keep the hashes of each line's first COUNT new tokens, and return the last of those."""
        storage = self.storage
        kv, swa = _places(table)
        accepted = self.device.arange(0, hashes.shape[1]) < table[:, COUNT, None]
        storage.kv[kv[:, NEW:] * accepted] = hashes.int()
        if "swa" in self.pools:
            storage.swa[swa[:, NEW:] * accepted] = hashes.int()
        last = _after(hashes, table[:, COUNT])
        storage.last_token[table[:, ROW]] = next_token(last)
        if "mamba" in self.pools:
            storage.write_hashes(table[:, STATE], last)
            storage.write_hashes(table[:, TRACK], _after(hashes, table[:, TRACK_OFFSET]))
        return last


def _places(table: Tensor) -> tuple[Tensor, ...]:
    return table[:, PLACES:].chunk(2, dim=1)


def _after(hashes: Tensor, token_counts: Tensor) -> Tensor:
    return hashes.gather(1, (token_counts[:, None] - 1).clamp(min=0))[:, 0]

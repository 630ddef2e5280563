"""A host pool's copy, as operations on SGLang's current stream that move bytes as they complete."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from slotsim.backend.operations import Access, Operation
from slotsim.backend.sglang import device, source
from slotsim.backend.sglang.model.forward import IllegalAccess
from slotsim.backend.sglang.model.storage import Array

Direction = Literal["load", "write"]


class Copy:
    """One call of a host pool: a load of one layer, or a write of all. It may launch several
    kernels, as for a state's two halves, and they share one latency."""

    _current: ClassVar["Copy | None"] = None

    def __init__(
        self, lane: Direction, pool: str, on_host: Access, owners: Sequence[object]
    ) -> None:
        """`pool` is the one on the device. The `owners` have the tensors that pointers lead to."""
        self.operations: list[Operation] = []
        self._lane, self._pool, self._on_host, self._owners = lane, pool, on_host, owners
        self._known: list[Tensor] = []

    def __enter__(self) -> "Copy":
        Copy._current = self
        return self

    def __exit__(self, *_: object) -> None:
        Copy._current = None

    @staticmethod
    def current() -> "Copy":
        if Copy._current is None:
            raise source.unknown_layout("it copies to or from a host pool that no controller has")
        return Copy._current

    def know(self, tensors: Tensor | Sequence[Tensor]) -> None:
        """A pointer may lead into these too."""
        self._known += _tensors_in(tensors)

    def rows_at(self, table: Tensor | list[int], row_bytes: int, stride: int) -> list[Tensor]:
        """The rows that each pointer of a table leads to, as far as their allocation goes."""
        rows = []
        for address in table if isinstance(table, list) else table.tolist():
            storage = self._storage_at(address)
            start = address - storage.data_ptr()
            shape = (storage.nbytes() - start - row_bytes) // stride + 1, row_bytes
            rows.append(torch.empty(0, dtype=torch.uint8).set_(storage, start, shape, (stride, 1)))
        return rows

    def launch(
        self,
        sources: Sequence[Tensor],
        targets: Sequence[Tensor],
        source_ids: Tensor,
        target_ids: Tensor,
        *,
        host_page_size: int | None = None,
    ) -> None:
        """Copy rows of each source to its target. The host's may be [page, row in it, ...]."""
        loads = self._lane == "load"
        hosts, devices = (sources, targets) if loads else (targets, sources)
        taken, given = source_ids.numpy().copy(), target_ids.numpy().copy()
        host_ids, device_ids = (taken, given) if loads else (given, taken)
        in_host = (host_ids,) if host_page_size is None else divmod(host_ids, host_page_size)
        _check_rows(in_host[0], hosts, device_ids, devices)
        pairs = [(_bytes(a), _bytes(b)) for a, b in zip(sources, targets, strict=True)]
        read, written = (in_host, device_ids) if loads else (device_ids, in_host)

        def move() -> None:
            for start, end in pairs:
                row_shape = end.shape[1 if loads else len(in_host) :]
                end[written] = start[read].reshape(-1, *row_shape)

        gpu = device.current()
        # Unified memory lays the other pools over the same bytes, which are not theirs for now.
        spaces, own = gpu.lanes.races.spaces, (self._pool, f"{self._pool}-physical")
        on_device = [
            access
            for layer in devices
            for access in gpu.accesses(layer, device_ids)
            if spaces[access.pool].pool in own
        ]
        reads, writes = ([self._on_host], on_device) if loads else (on_device, [self._on_host])
        count, is_first = len(device_ids), not self.operations
        self.operations.append(
            gpu.launch(
                self._lane, move, reads=reads, writes=writes, token_count=count, timed=is_first
            )
        )

    def _storage_at(self, address: int) -> torch.UntypedStorage:
        members = (member for owner in self._owners for member in vars(owner).values())
        for tensor in _tensors_in(self._known, *members):
            storage = tensor.untyped_storage()
            if 0 <= address - storage.data_ptr() < storage.nbytes():
                return storage
        raise source.unknown_layout("a copy's pointer table leads to no tensor of its pools")


def _tensors_in(*members: Any) -> Iterator[Tensor]:
    for member in members:
        if type(member) is Tensor:
            yield member
        elif type(member) in (list, tuple):
            yield from _tensors_in(*member)


def _bytes(tensor: Tensor) -> Array:
    return tensor.view(torch.uint8).numpy()


def _check_rows(
    host_ids: Array, hosts: Sequence[Tensor], device_ids: Array, devices: Sequence[Tensor]
) -> None:
    if len(host_ids) != len(device_ids):
        raise IllegalAccess(
            f"a copy was given {len(host_ids)} host slots for {len(device_ids)} device slots"
        )
    for tier, ids, layers in (("host", host_ids, hosts), ("device", device_ids, devices)):
        if len(ids) and not 0 <= ids.min() <= ids.max() < min(map(len, layers)):
            raise IllegalAccess(f"illegal memory access in a copy: a {tier} slot is out of bounds")

"""See what SGLang's own torch calls do to a pool or a table. Each is work on its current stream.

Writes are seen everywhere. Reads are seen in the functions that copy slots: a wrapper around
`Tensor.__getitem__` would make Python take every tensor for a sequence.
"""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from slotsim.backend.operations import Access
from slotsim.backend.sglang import source
from slotsim.backend.sglang.device.regions import Indexed, Region, is_view
from slotsim.backend.sglang.device.run import Device, current
from slotsim.backend.sglang.source import Function

_MOST_CELLS = 2**20
"""To write more at once is to clear a whole table, which SGLang does only while it is idle."""
_CHECKPOINTS = "mem_cache.mamba_checkpoint_pool:MambaCheckpointPool"
_COPIERS = (
    f"{_CHECKPOINTS}.store_from_active",
    f"{_CHECKPOINTS}.load_to_active",
    "mem_cache.memory_pool:MambaPool.copy_from",
    "mem_cache.memory_pool:move_kv_cache_native",
)


def _along(dim: int, index: Any, *_: object, **__: object) -> Any:
    return (*[slice(None)] * dim, index) if dim >= 0 else (..., index, *[slice(None)] * ~dim)


def _whole(*_: object, **__: object) -> Any:
    return ...


_WRITERS: dict[str, Callable[..., Any]] = {
    "__setitem__": lambda index, _: index,
    "index_put_": lambda indices, *_, **__: tuple(indices),
    "index_fill_": _along,
    "index_copy_": _along,
    "copy_": _whole,
    "fill_": _whole,
    "zero_": _whole,
}
"""Each method that writes in place, and the index that its arguments come to."""


def install() -> None:
    for name, index_of in _WRITERS.items():
        setattr(torch.Tensor, name, _watched(getattr(torch.Tensor, name), index_of))
    for place in _COPIERS:
        see_reads_in(place)


def see_reads_in(*places: str) -> None:
    source.wrap(*places, around=_with_reads_seen, required=False)


def _watched(real: Function, index_of: Callable[..., Any]) -> Function:
    @functools.wraps(real)
    def wrapper(tensor: torch.Tensor, *arguments: Any, **keywords: Any) -> Any:
        device = Device.newest
        if device is None or not device.is_watching or not (regions := device.regions_of(tensor)):
            return real(tensor, *arguments, **keywords)
        device.catch_up(device.stream().clock)
        if not device.lanes.races.counted:
            return real(tensor, *arguments, **keywords)
        write = _Write(device, regions, tensor, index_of(*arguments, **keywords))
        result = real(tensor, *arguments, **keywords)
        write.end()
        return result

    return wrapper


class _Write:
    """A write of the same contents is no race. So where one could be, it keeps the old ones."""

    def __init__(
        self, device: Device, regions: Iterable[Region], tensor: torch.Tensor, index: Any
    ) -> None:
        self._device = device
        self._stream = stream = device.stream()
        if index is ... and tensor.numel() > _MOST_CELLS:
            regions = ()
        self._written = [(region, Indexed(region, tensor, index)) for region in regions]
        self._before: dict[Region, Any] = {}
        exposed = device.lanes.races.exposed(stream.clock)
        for region, written in self._written:
            if region.name in exposed:
                try:
                    self._before[region] = region.contents(written.ids)
                except (IndexError, RuntimeError):
                    return  # The write itself is about to raise this, as SGLang's error.

    def end(self) -> None:
        writes = []
        for region, written in self._written:
            ids: Any = written
            if (before := self._before.get(region)) is not None:
                is_new = (region.contents(written.ids) != before).any(axis=1)
                for awaited in self._device.yet_to_write(region.name):
                    is_new |= np.isin(written.ids, awaited)
                ids = written.ids[is_new]
            writes.append(Access(region.name, ids))
        self._stream.touch(writes=writes)


class _Reads(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Any,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        return wrapper(func, args, kwargs or {})


def wrapper(func: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """By this name, an error or a wait in the call is its caller's."""
    name, device = func.__name__, current()
    if name == "index_select" or (name == "__getitem__" and not is_view(arguments[1])):
        device.catch_up(device.stream().clock)
        result = func(*arguments, **keywords)
        index = arguments[1] if name == "__getitem__" else _along(*arguments[1:], **keywords)
        if reads := device.accesses(arguments[0], index):
            device.stream().touch(reads=reads)
        return result
    return func(*arguments, **keywords)


def _with_reads_seen(real: Function, *arguments: Any, **keywords: Any) -> Any:
    if not current().is_watching:
        return real(*arguments, **keywords)
    with _Reads():
        return real(*arguments, **keywords)

"""Which torch calls make the host wait on CUDA, and why. docs/gpu.md has them as a table.

The rules go by a call's Python name and arguments. The operators below those would not do: they
do not show `tolist` or a transfer, and they change under inference mode.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from slotsim.backend.sync.placement import Place, Placement, tensors_in

SCALAR_READ = "It reads a scalar from the device. Gather on the device, or keep a host copy."
DOWNLOAD = "It copies a tensor to the host. Keep the values on the device."
UPLOAD = "It makes a blocking copy to the device. Use pinned memory and non_blocking=True."
HOST_INDEX = (
    "Its index is a host list or tensor, which is copied up. Slice, or index on the device."
)
SCALAR_WRITE = "It assigns a Python scalar, which is copied up. Use fill_ or index_fill_."
DYNAMIC_SHAPE = "The size of its result depends on values on the device. Use a fixed-size form."

_SCALAR_READS = {
    *("item", "__int__", "__float__", "__bool__", "__index__", "is_nonzero"),
    *("__contains__", "equal", "allclose"),
}
_DOWNLOADS = {"tolist", "numpy", "__array__", "__repr__", "__format__"}
_DYNAMIC_SHAPES = {
    *("nonzero", "argwhere", "masked_select", "bincount", "unique", "unique_consecutive"),
}
BY_NAME_ALONE = {
    "__getitem__",
    "__setitem__",
    "index_put",
    "index_put_",
    *_SCALAR_READS,
    *_DOWNLOADS,
}
"""The rules here decide these. A CPU reads scalars inside them that a GPU would not."""


def why_transfer_waits(origin: Place, target: Place, *, blocking: bool) -> str | None:
    if not blocking or origin is target or Place.UNKNOWN in (origin, target):
        return None
    return UPLOAD if target is Place.DEVICE else DOWNLOAD


def why_call_waits(
    name: str, arguments: Sequence[Any], keywords: Mapping[str, Any], placement: Placement
) -> str | None:
    """For indexing, and for a call other than a transfer that has an argument on the device."""
    everything = (*arguments, *keywords.values())
    first, rest = everything[0], everything[1:]
    if name in ("__getitem__", "__setitem__"):
        return _why_indexing_waits(first, rest[0], rest[1:], placement)
    if name in ("index_put", "index_put_"):
        return _why_indexing_waits(first, tuple(rest[0]), rest[1:2], placement)
    if isinstance(first, Tensor) and not first.numel():
        return None
    if name in _SCALAR_READS:
        return SCALAR_READ
    if name in _DOWNLOADS:
        return DOWNLOAD
    return DYNAMIC_SHAPE if _has_dynamic_shape(name, first, rest, keywords) else None


def _has_dynamic_shape(
    name: str, first: Any, rest: Sequence[Any], keywords: Mapping[str, Any]
) -> bool:
    if name == "where":
        return not rest
    if name == "repeat_interleave":
        repeats = keywords.get("repeats", rest[0] if rest else first)
        return isinstance(repeats, Tensor) and keywords.get("output_size") is None
    if name == "isin" and isinstance(first, Tensor) and isinstance(rest[0], Tensor):
        # From this size on, torch sorts instead of comparing all pairs, and calls unique.
        large: bool = rest[0].numel() >= int(10 * first.numel() ** 0.145)
        return large and not keywords.get("assume_unique")
    return name in _DYNAMIC_SHAPES


def _why_indexing_waits(
    tensor: Tensor, index: Any, assigned: Sequence[Any], placement: Placement
) -> str | None:
    """`assigned` holds the right-hand side, if there is one."""
    parts = index if isinstance(index, tuple) else (index,)
    if any(map(placement.on_device, _scalars_in(parts))):
        return SCALAR_READ
    if not placement.on_device(tensor):
        from_device = any(map(placement.on_device, assigned))
        return DOWNLOAD if from_device and placement.of(tensor) is Place.HOST else None
    arrays = [part for part in parts if _is_array(part)]
    if any(not len(array) for array in arrays):
        return None
    masks = [array for array in arrays if getattr(array, "dtype", None) is torch.bool]
    from_host = bool(assigned) and placement.of(assigned[0]) is Place.HOST
    scalar = from_host and not _is_array(assigned[0])
    if any(map(placement.on_device, masks)):
        # One mask and a Python scalar become a masked fill.
        return None if scalar and len(arrays) == 1 else DYNAMIC_SHAPE
    if len(masks) < len(arrays) and Place.HOST in map(placement.of, arrays):
        return HOST_INDEX
    if not scalar:
        return UPLOAD if from_host and len(assigned[0]) else None
    # A slice is filled on the device. For one element, or with an index, the scalar is copied up.
    return SCALAR_WRITE if arrays or tensor[index].ndim == 0 else None


def _scalars_in(parts: Sequence[Any]) -> list[Tensor]:
    """The tensors that an index uses as plain numbers."""
    bounds = [(part.start, part.stop, part.step) for part in parts if isinstance(part, slice)]
    lists = [part for part in parts if isinstance(part, list)]
    lone = [part for part in parts if isinstance(part, Tensor) and not part.ndim]
    return [*tensors_in(bounds + lists), *lone]


def _is_array(value: object) -> bool:
    if isinstance(value, Tensor | np.ndarray):
        return value.ndim > 0
    return isinstance(value, list | tuple | range)

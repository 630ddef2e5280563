"""Predict, on a CPU, which of an engine's torch calls would wait for the device."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from slotsim.backend.sync import rules
from slotsim.backend.sync.placement import DEVICE_OBJECTS, Place, Placement, tensors_in
from slotsim.backend.sync.scalars import scalar_reads

_FROM_DATA = {"tensor", "as_tensor", "asarray"}
_TRANSFERS = {"to", "cpu", "type_as", "copy_", "new_tensor", *_FROM_DATA}
_ONLY_METADATA = {"__len__", "numel", "size", "dim", "stride", "data_ptr", "is_contiguous"}


class Predictor(TorchFunctionMode):
    """While entered, it follows every tensor's place, and tells `on_wait` why a call would wait."""

    def __init__(self, on_wait: Callable[[str], None], unmarked: Place = Place.HOST) -> None:
        self.placement = Placement(unmarked)
        self._on_wait = on_wait

    def __torch_function__(
        self,
        func: Any,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        keywords, name, placement = dict(kwargs or {}), func.__name__, self.placement
        keywords.pop("pin_memory", None)  # There is no driver to pin with.
        if name in _ONLY_METADATA:
            return func(*args, **keywords)
        given = (*args, *keywords.values())
        result, reads_a_scalar = self._call(func, args, keywords)
        if isinstance(result, torch.device):
            return self._device_object(result, args[0] if args else None)
        if name in _TRANSFERS and isinstance(result, Tensor):
            result = self._transfer(name, args, keywords, result)
        else:
            place, indexing = placement.of_result(given), name in ("__getitem__", "__setitem__")
            if reads_a_scalar:
                self._on_wait(rules.SCALAR_READ)
            elif (place is Place.DEVICE or indexing) and (
                why := rules.why_call_waits(name, args, keywords, placement)
            ):
                self._on_wait(why)
            if keywords.get("device") is not None:
                place = placement.named(keywords["device"])
            placement.mark(result, placement.of(args[0]) if indexing else place)
        placement.devices_read.clear()
        return result

    def _call(self, func: Any, arguments: Sequence[Any], keywords: Any) -> tuple[Any, bool]:
        """The result, and whether the call read one of its device arguments as a number."""
        on_device = filter(self.placement.on_device, tensors_in((*arguments, *keywords.values())))
        if func.__name__ in rules.BY_NAME_ALONE or all(each.numel() != 1 for each in on_device):
            return func(*arguments, **keywords), False
        with scalar_reads() as read:
            result = func(*arguments, **keywords)
        return result, any(map(self.placement.on_device, read))

    def _device_object(self, device: torch.device, origin: object) -> torch.device:
        """For `tensor.device` and `torch.device(name)`."""
        if device.type != "cpu" or device.index is not None:
            return device
        placement = self.placement
        place = placement.of(origin) if isinstance(origin, Tensor) else placement.named(origin)
        placement.devices_read.add(place)
        return DEVICE_OBJECTS[place]

    def _transfer(
        self, name: str, arguments: Sequence[Any], keywords: Mapping[str, Any], result: Tensor
    ) -> Tensor:
        placement = self.placement
        given = (*arguments, *keywords.values())
        data = given[1] if name in ("copy_", "new_tensor") else given[0]
        origin = placement.of_result((data,))
        target = self._target(name, given, keywords, origin)
        blocking = not keywords.get("non_blocking") and not any(one is True for one in arguments)
        why = rules.why_transfer_waits(origin, target, blocking=blocking)
        if origin is Place.DEVICE and not isinstance(data, Tensor):
            why = rules.SCALAR_READ
        elif name == "copy_" and not isinstance(data, Tensor):
            why = None
        if why and result.numel():
            self._on_wait(why)
        if result is data and target is not origin:
            # On a CPU torch hands the same tensor back, and one tensor cannot have two places.
            result = result.view(result.shape)
        placement.mark(result, target)
        return result

    def _target(
        self, name: str, given: Sequence[Any], keywords: Mapping[str, Any], origin: Place
    ) -> Place:
        if name == "cpu":
            return Place.HOST
        if keywords.get("device") is not None:
            return self.placement.named(keywords["device"])
        if name in ("copy_", "new_tensor"):
            return self.placement.of(given[0])
        if name in ("to", "type_as") and len(given) > 1 and isinstance(given[1], Tensor):
            return self.placement.of(given[1])
        if name == "to" and len(given) > 1 and isinstance(given[1], str | torch.device):
            return self.placement.named(given[1])
        return origin if isinstance(given[0], Tensor) else Place.HOST

"""Which tensors would be on the device, when all of them are on a CPU.

An engine names its pools' device by passing on what it was given, and names the host by writing
"cpu". So it is given a "cpu" of its own, and the two are told apart by identity. The engine still
sees two equal names, and takes the same branches as in any run on a CPU.
"""

import enum
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from slotsim.backend.sync.names import DEVICE_NAME, HOST_NAME


class Place(enum.Enum):
    HOST = enum.auto()
    DEVICE = enum.auto()
    UNKNOWN = enum.auto()
    """Made out of our sight. Nothing is predicted for it, so that it raises no false alarm."""


DEVICE_OBJECTS = {place: torch.device("cpu") for place in Place}
"""What `tensor.device` and `torch.device(name)` give, so that a place can be passed on."""

_NAMED = {id(device): place for place, device in DEVICE_OBJECTS.items()}
_NAMED |= {id(DEVICE_NAME): Place.DEVICE, id(HOST_NAME): Place.HOST}
_MARK = "_slotsim_place"


def tensors_in(values: Iterable[Any]) -> Iterator[Tensor]:
    """A long list of numbers is judged by its first, or every call would walk a whole prompt."""
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple) and not (len(value) > 64 and type(value[0]) is int):
            yield from tensors_in(value)


class Placement:
    def __init__(self, unmarked: Place) -> None:
        """`unmarked` is where a tensor is if no call that we saw made it, as with `from_numpy`."""
        self._unmarked = unmarked
        self.has_seen_device = False
        self.devices_read: set[Place] = set()
        """Whose `.device` has been read since the last other call."""
        self._texts: dict[int, str] = {}
        """The device's names that were made from a device object. Keeping one keeps its id."""

    def named(self, device: object) -> Place:
        """`str(x.device)` and `x.device.type` are out of sight, but follow a read of `.device`."""
        if id(device) in _NAMED:
            return _NAMED[id(device)]
        if isinstance(device, str) and self.devices_read == {Place.DEVICE}:
            self._texts[id(device)] = device
        return Place.DEVICE if id(device) in self._texts else Place.UNKNOWN

    def of(self, value: object) -> Place:
        """Anything but a tensor is on the host."""
        return getattr(value, _MARK, self._unmarked) if isinstance(value, Tensor) else Place.HOST

    def on_device(self, value: object) -> bool:
        return self.of(value) is Place.DEVICE

    def of_result(self, inputs: Iterable[Any]) -> Place:
        places = set(map(self.of, tensors_in(inputs)))
        if Place.DEVICE in places:
            return Place.DEVICE
        return Place.UNKNOWN if Place.UNKNOWN in places else Place.HOST

    def mark(self, result: object, place: Place) -> None:
        """A call that works in place gives back a tensor that has its mark already."""
        self.has_seen_device |= place is Place.DEVICE
        for tensor in tensors_in((result,)):
            vars(tensor).setdefault(_MARK, place)

"""The tensors that the torch pool's slots index, and how a hash is kept in them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from slotsim.backend.builtin.config import Settings
from slotsim.backend.builtin.torch_device import Device

CONV_WIDTH = 2
"""The hash's low bytes. bf16 holds every integer up to 256."""

TEMPORAL_WIDTH = 15
"""Its other bits, one to an element, so that they survive int8."""

INT8_SCALE = 127


@dataclass(frozen=True)
class StateTensors:
    conv: Tensor
    temporal: Tensor


class TorchStorage:
    def __init__(self, settings: Settings, device: Device) -> None:
        page_count = settings.page_count + 1
        window_count = page_count if "swa" in settings.sim.pools else 0
        self.kv = device.zeros(page_count * settings.page_size, dtype=torch.int32)
        self.swa = device.zeros(window_count * settings.page_size, dtype=torch.int32)
        self.window_of = device.zeros(window_count)
        self.last_token = device.zeros(settings.row_count + 1)
        self.states = self.cached_states = _states(device, settings.state_count, torch.bfloat16)
        if settings.checkpoint_count:
            self.cached_states = _states(device, settings.checkpoint_count, torch.int8)
        self._conv_places = 256 ** device.arange(0, CONV_WIDTH)
        self._temporal_places = 256**CONV_WIDTH * 2 ** device.arange(0, TEMPORAL_WIDTH)

    def read_hashes(self, states: StateTensors, slots: Tensor) -> Tensor:
        conv = states.conv[slots].long() * self._conv_places
        temporal = convert(states.temporal[slots], torch.bfloat16).long() * self._temporal_places
        return torch.cat([conv, temporal], dim=1).sum(dim=1)

    def write_hashes(self, slots: Tensor, hashes: Tensor) -> None:
        self.states.conv[slots] = (hashes[:, None] // self._conv_places % 256).bfloat16()
        self.states.temporal[slots] = (hashes[:, None] // self._temporal_places % 2).bfloat16()


def convert(temporal: Tensor, dtype: torch.dtype) -> Tensor:
    """Quantise a temporal state for a checkpoint, or restore it from one."""
    if temporal.dtype == dtype:
        return temporal
    scale = INT8_SCALE if dtype == torch.int8 else 1 / INT8_SCALE
    return (temporal.float() * scale).round().to(dtype)


def _states(device: Device, slot_count: int, temporal_dtype: torch.dtype) -> StateTensors:
    return StateTensors(
        device.zeros(slot_count + 1, CONV_WIDTH, dtype=torch.bfloat16),
        device.zeros(slot_count + 1, TEMPORAL_WIDTH, dtype=temporal_dtype),
    )

"""Keep hashes in SGLang's own state tensors, so that every copy and clear acts on them."""

import functools
from typing import Any

import numpy as np
import torch

from slotsim.backend.sglang.model.layout import layout_of
from slotsim.backend.sglang.model.storage import Array, Cells, Route, slots_of, words
from slotsim.tokens import MODULUS


class States:
    """A state's hash is kept twice: as raw bits in the conv state and as signs in the temporal one.

    Signs survive int8 checkpoints. A state of which only one half was copied reads as wrong.
    """

    def __init__(
        self, conv: torch.Tensor, temporal: torch.Tensor, name: str, route: Route | None = None
    ) -> None:
        self._conv = slots_of(name, words(conv[0]), route)
        self._temporal = slots_of(name, Cells(temporal[0].view(temporal.shape[1], 32)), route)

    def read(self, slot_ids: Array) -> Array:
        signs = np.packbits(self._temporal.read_clipped(slot_ids) > 0).view(np.int32)
        hashes: Array = agreed(self._conv.read_clipped(slot_ids).astype(np.int64), signs)
        return hashes

    def write(self, slot_ids: Any, hashes: Any, temporal_hashes: Any = None) -> None:
        self._conv.write(slot_ids, hashes)
        words = np.array(hashes if temporal_hashes is None else temporal_hashes, dtype=np.int32)
        bits = np.unpackbits(words.view(np.uint8)).reshape(-1, 32)
        self._temporal.write(slot_ids, _SIGNS[bits])


class ConvStates(States):
    """A model with only short convolutions has several streams of them, and no temporal state."""

    def __init__(self, streams: list[torch.Tensor], name: str, route: Route | None) -> None:
        self._streams = [slots_of(name, words(stream[0]), route) for stream in streams]

    def read(self, slot_ids: Array) -> Array:
        each = (stream.read_clipped(slot_ids).astype(np.int64) for stream in self._streams)
        return functools.reduce(agreed, each)

    def write(self, slot_ids: Any, hashes: Any, temporal_hashes: Any = None) -> None:
        for stream in self._streams:
            stream.write(slot_ids, hashes)


_SIGNS = np.array([-1.0, 1.0], dtype=np.float32)


def agreed(first: Any, second: Any) -> Any:
    """The hash that two sources hold. If either is wrong, so is the result."""
    return (2 * first - second) % MODULUS


def states_of(runner: Any) -> States:
    cache, (name, route) = state_pools(runner)[0].mamba_cache, layout_of(runner).states()
    return (
        States(cache.conv[0], cache.temporal, name, route)
        if cache.temporal.numel()
        else ConvStates(cache.conv, name, route)
    )


def state_pools(runner: Any) -> tuple[Any, Any]:
    """The Mamba pool and the int8 checkpoint pool. Either may be None."""
    if (state := getattr(runner.token_to_kv_pool_allocator, "state", None)) is not None:
        return state.pool, state.ckpt_pool
    table = runner.req_to_token_pool
    return getattr(table, "mamba_pool", None), getattr(table, "mamba_ckpt_pool", None)

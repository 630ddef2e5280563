"""Bring a census of device tensors to the host in one transfer, but for large free lists."""

import itertools
from typing import Any

import torch
from msgspec.structs import replace

from slotsim.backend import device_ids
from slotsim.invariants.holds import Census, Contents


def census_to_host(census: Census) -> Census:
    tensors: list[Any] = []
    frees = [_without_transfer(pool.free) for pool in census.pools]
    for pool, free in zip(census.pools, frees, strict=True):
        tensors += [pool.free] if free is None else []
        tensors += [entry.ids for entry in pool.entries] + [hold.ids for hold in pool.holds]
        if pool.contents is not None:
            tensors += [pool.contents.ids, pool.contents.hashes]
    whole = torch.cat(tensors or [torch.empty(0)]).cpu().numpy()
    ends = itertools.accumulate((tensor.shape[0] for tensor in tensors), initial=0)
    arrays = (whole[start:end] for start, end in itertools.pairwise(ends))
    pools = []
    for pool, free in zip(census.pools, frees, strict=True):
        free = next(arrays) if free is None else free
        entries = [replace(entry, ids=next(arrays)) for entry in pool.entries]
        holds = [replace(hold, ids=next(arrays)) for hold in pool.holds]
        contents = pool.contents and Contents(pool.contents.spans, next(arrays), next(arrays))
        pools.append(replace(pool, free=free, entries=entries, holds=holds, contents=contents))
    return replace(census, pools=pools)


def _without_transfer(free: Any) -> Any:
    if device_ids.is_left_in_place(free):
        return device_ids.DeviceIds(free)
    return free.numpy() if free.is_cpu else None

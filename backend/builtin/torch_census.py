"""Bring a census of device tensors to the host, in one transfer."""

import itertools
from typing import Any

import torch
from msgspec.structs import replace

from slotsim.invariants.holds import Census, Contents


def census_to_host(census: Census) -> Census:
    tensors: list[Any] = []
    for pool in census.pools:
        tensors += [pool.free, *(e.ids for e in pool.entries), *(hold.ids for hold in pool.holds)]
        if pool.contents is not None:
            tensors += [pool.contents.ids, pool.contents.hashes]
    whole = torch.cat(tensors).cpu().numpy()
    ends = itertools.accumulate((tensor.shape[0] for tensor in tensors), initial=0)
    arrays = (whole[start:end] for start, end in itertools.pairwise(ends))
    pools = []
    for pool in census.pools:
        free = next(arrays)
        entries = [replace(entry, ids=next(arrays)) for entry in pool.entries]
        holds = [replace(hold, ids=next(arrays)) for hold in pool.holds]
        contents = pool.contents and Contents(pool.contents.spans, next(arrays), next(arrays))
        pools.append(replace(pool, free=free, entries=entries, holds=holds, contents=contents))
    return Census(pools, census.prefixes)

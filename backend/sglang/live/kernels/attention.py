"""Attention over the token table, with a window, sinks and a mask for drafts."""

from typing import Any

import torch
from torch import Tensor


def extend(query: Tensor, _k: Any, _v: Any, out: Tensor, *rest: Any) -> None:
    """The backend has already written the new keys and values to their slots."""
    keys, values, _, _, table, rows, lengths, counts, starts, _, scale, _, _, window, *more = rest
    _, sinks, draft_mask, *_ = more
    spans = zip(rows.tolist(), lengths.tolist(), counts.tolist(), starts.tolist(), strict=True)
    for index, (row, length, count, start) in enumerate(spans):
        mask = _band(length, count, window)
        if draft_mask is not None:
            mask[:, length - count :] &= draft_mask.view(-1, count, count)[index]
        own = slice(start, start + count)
        out[own] = _attend(query[own], keys, values, table[row, :length], mask, scale, sinks)


def decode(query: Tensor, keys: Tensor, values: Tensor, *rest: Any) -> None:
    _, _, out, key, value, new_slots, _, table, rows, lengths, scale, _, _, window, _, sinks = rest
    if key is not None:
        keys[new_slots] = key.reshape(len(query), *keys.shape[1:])
        values[new_slots] = value.reshape(len(query), *values.shape[1:])
    for index, (row, length) in enumerate(zip(rows.tolist(), lengths.tolist(), strict=True)):
        own, mask = slice(index, index + 1), _band(length, 1, window)
        out[own] = _attend(query[own], keys, values, table[row, :length], mask, scale, sinks)


def _band(length: int, count: int, window: int) -> Tensor:
    """Which positions each of the last `count` tokens sees. A window of 0 is none."""
    mask = torch.ones(count, length, dtype=torch.bool).tril(length - count)
    return mask.triu(length - count - window + 1) if window > 0 else mask


def _attend(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    slot_ids: Tensor,
    mask: Tensor,
    scale: float,
    sinks: Tensor | None,
) -> Tensor:
    """The tiny models have one head of keys and values."""
    # What is behind every token's window may have been freed, so it is not even read.
    first = int(mask.any(dim=0).int().argmax())
    read = slot_ids[first:].long()
    scores = (query @ keys[read, 0].T * scale).masked_fill(~mask[:, None, first:], -torch.inf)
    total = scores.logsumexp(dim=-1, keepdim=True)
    if sinks is not None:
        total = torch.logaddexp(total, sinks.float()[:, None])
    return (scores - total).exp() @ values[read, 0]

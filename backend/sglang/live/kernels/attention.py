"""Attention over the token table, with a window, sinks and a mask for drafts."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Translate = Callable[[Tensor], Tensor]
"""From the token table's ids to those of the layer's own pool."""


def extend(*arguments: Any, translate: Translate = Tensor.long) -> None:
    """The backend has already written the new keys and values to their slots."""
    query, _, _, out, keys, values, *rest = arguments
    table, rows, lengths, counts, starts, _, scale, _, _, window, *more = _past_scales(rest)
    _, sinks, draft_mask, *_ = more
    spans = zip(rows.tolist(), lengths.tolist(), counts.tolist(), starts.tolist(), strict=True)
    for index, (row, length, count, start) in enumerate(spans):
        mask = _band(length, count, window)
        if draft_mask is not None:
            mask[:, length - count :] &= draft_mask.view(-1, count, count)[index]
        own, slot_ids = slice(start, start + count), translate(table[row, :length].long())
        out[own] = _attend(query[own], keys, values, slot_ids, mask, scale, sinks)


def decode(*arguments: Any, translate: Translate = Tensor.long) -> None:
    query, keys, values, *rest = arguments
    out, key, value, new_ids, _, table, rows, lengths, scale, *more = _past_scales(rest)
    _, _, window, _, sinks = more
    if key is not None:
        keys[translate(new_ids)] = key.reshape(len(query), *keys.shape[1:])
        values[translate(new_ids)] = value.reshape(len(query), *values.shape[1:])
    for index, (row, length) in enumerate(zip(rows.tolist(), lengths.tolist(), strict=True)):
        own, slot_ids = slice(index, index + 1), translate(table[row, :length].long())
        out[own] = _attend(
            query[own], keys, values, slot_ids, _band(length, 1, window), scale, sinks
        )


def _past_scales(arguments: list[Any]) -> list[Any]:
    """Later releases put two scales first, which are for a quantized cache."""
    return arguments if isinstance(arguments[0], Tensor) else arguments[2:]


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

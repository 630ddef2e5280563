"""The forward of a verify: a chain of drafts, made up so that the scenario's number are right."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from slotsim.backend.sglang.model.forward import StandInAttention
from slotsim.backend.sglang.model.layers import Computed
from slotsim.backend.sglang.model.storage import Array, on_host
from slotsim.tokens import MODULUS, next_token, term

REJECTED = 0
"""A token that the model never says: it is every wrong draft, and the answer to one."""


class Verifier:
    def __init__(self, attention: StandInAttention, right_counts: Sequence[int]) -> None:
        """`right_counts` is for each verify of a request, repeating. With none, all are right."""
        self._attention, self._right_counts = attention, right_counts
        self._verify_counts: collections.Counter[str] = collections.Counter()

    def verify(self, batch: Any) -> Array:
        """A row for each request, with the token after each of its drafts."""
        starts = batch.seq_lens.tolist()
        first_tokens = on_host(batch.input_ids).reshape(len(starts), -1)
        width = first_tokens.shape[1]
        right_counts = [self._next_right_count(rid, width) for rid in batch.rids]
        seeds = self._attention.read_prefixes(batch, starts)
        hashes, terms = [], []
        for index, hashed in enumerate(seeds):
            token = int(first_tokens[index, 0])
            for step in range(width):
                terms.append(term(token, starts[index] + step))
                hashed = (hashed + terms[-1]) % MODULUS
                hashes.append(hashed)
                token = next_token(hashed) if step < right_counts[index] else REJECTED
        table, slot_ids = np.array(hashes).reshape(-1, width), on_host(batch.out_cache_loc)
        self._attention.write(
            batch,
            Computed(
                starts, seeds, list(table), table[:, -1], slot_ids, table.ravel(), np.array(terms)
            ),
        )
        accepted = np.arange(width) <= np.array(right_counts)[:, None]
        return np.where(accepted, next_token(table), REJECTED)

    def _next_right_count(self, rid: str, width: int) -> int:
        pattern = self._right_counts or (width,)
        self._verify_counts[rid] += 1
        return min(pattern[(self._verify_counts[rid] - 1) % len(pattern)], width - 1)

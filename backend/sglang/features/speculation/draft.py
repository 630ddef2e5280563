"""The stand-in draft model.

A draft's KV at position i is made from the target's hidden state at i and from token i + 1. So its
key here is the target's hash up to i, and its value is the term of token i + 1. A wrong slot never
changes an output, since the target verifies every draft. It only makes a server slow.
"""

from typing import Any

import numpy as np
import torch

from slotsim.backend.sglang.features.speculation import MAX_BRANCHES
from slotsim.backend.sglang.model.forward import StandInBackend, within_bounds
from slotsim.backend.sglang.model.launches import launched
from slotsim.backend.sglang.model.layout import layout_of
from slotsim.backend.sglang.model.storage import Array, on_host, token_table, words
from slotsim.tokens import MODULUS, term

_RANKS = np.arange(MAX_BRANCHES, dtype=np.float32)


def hidden_states(runner: Any, hashes: Array) -> torch.Tensor:
    states = torch.zeros(len(hashes), runner.model_config.hidden_size, dtype=runner.dtype)
    words(states).write(np.arange(len(hashes)), hashes)
    return states


class DraftAttention(StandInBackend):
    """The draft runner's attention backend. The draft's tensors are under the target's ids."""

    def __init__(self, runner: Any) -> None:
        self._runner = runner
        self._layout = layout_of(runner)
        self._rows = token_table(runner)
        self.kv = self._layout.full_attention()

    def forward(self, batch: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """Logits and hidden states. The logits only shape a tree, whose tokens are made up."""
        seeds = words(batch.spec_info.hidden_states).read(slice(None)).astype(np.int64)
        terms = term(on_host(batch.input_ids).astype(np.int64), on_host(batch.positions) + 1)
        with launched(self._runner, batch), within_bounds("the draft's forward"):
            if batch.forward_mode.is_extend(include_draft_extend_v2=True):
                self._attend(batch)
            self.kv.write(self._layout.written(batch), seeds, terms)
        hashes = (seeds + terms) % MODULUS
        if batch.forward_mode.is_extend() and not batch.forward_mode.is_draft_extend_v2():
            hashes = hashes[np.cumsum(batch.extend_seq_lens_cpu) - 1]
        sharpness = (0.3 + 2 * hashes / MODULUS).astype(np.float32)
        return torch.from_numpy(-sharpness[:, None] * _RANKS), hidden_states(self._runner, hashes)

    def _attend(self, batch: Any) -> None:
        """No output depends on these reads, but they are a batch's last, so they can race."""
        rows = zip(batch.req_pool_indices.tolist(), batch.seq_lens.tolist(), strict=True)
        self.kv.hashes(np.concatenate([self._rows.row(row, 0, length) for row, length in rows]))

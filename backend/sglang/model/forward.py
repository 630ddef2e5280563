"""The forward pass. It reads and writes the same slots as SGLang's attention kernels would.

A token depends on every KV slot of its prefix and on all that the other layers read, so a wrong
slot anywhere shows in the output. The arithmetic is on the host, on any device.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from slotsim.backend.sglang import source
from slotsim.backend.sglang.model.layers import Computed, Layer
from slotsim.backend.sglang.model.storage import Array, Cells, full_attention, on_host
from slotsim.tokens import MODULUS, next_token, term


class IllegalAccess(Exception):
    """SGLang gave the forward a slot outside its pool. On a GPU, this kills the server."""


class StandInAttention:
    """The model runner's attention backend. It holds all of the stand-in's state for one engine."""

    needs_cpu_seq_lens = True

    def __init__(self, runner: Any, layers: Sequence[type[Layer]]) -> None:
        self._runner = runner
        self._rows, self._kv = Cells(runner.req_to_token_pool.req_to_token), full_attention(runner)
        self.reached: set[str] = set()
        self._layers = [kind(runner, self.reached) for kind in layers if kind.is_in(runner)]
        self.modes: dict[str, Callable[[Any], Array]] = {}
        """The features' own kinds of forward, by the name of SGLang's `ForwardMode`."""

    def __getattr__(self, name: str) -> Any:
        """Whatever else SGLang asks gets a layer's answer, or else its base class's."""
        for layer in self._layers:
            if hasattr(layer, name):
                return getattr(layer, name)
        base = source.find("layers.attention.base_attn_backend:AttentionBackend")
        default = getattr(base, name)
        return default.__get__(self) if hasattr(default, "__get__") else default

    def forward(self, batch: Any) -> torch.Tensor:
        """The next token of each request."""
        self._runner._maybe_execute_deferred_mamba_cow_and_clear(batch)
        try:
            tokens = self.modes.get(batch.forward_mode.name, self._advance)(batch)
        except IndexError as error:
            raise IllegalAccess(f"illegal memory access in the forward: {error}") from None
        return torch.from_numpy(tokens).to(batch.input_ids.device)

    def read_prefixes(self, batch: Any, lengths: list[int]) -> list[int]:
        """The hash of each request's prefix, from everything that attention would read."""
        rows = zip(batch.req_pool_indices.tolist(), lengths, strict=True)
        prefixes = [self._rows.read(row, slice(length)) for row, length in rows]
        seeds = [self._kv.attend(ids) % MODULUS for ids in prefixes]
        for layer in self._layers:
            seeds = layer.read(batch, prefixes, seeds)
        return seeds

    def write(self, batch: Any, computed: Computed) -> None:
        self._kv.write(computed.slot_ids, computed.hashes, computed.terms)
        for layer in self._layers:
            layer.write(batch, computed)

    def _advance(self, batch: Any) -> Array:
        ends = batch.seq_lens.tolist()
        extends = batch.forward_mode.is_extend()
        counts = list(batch.extend_seq_lens_cpu) if extends else [1] * len(ends)
        starts = [end - count for end, count in zip(ends, counts, strict=True)]
        seeds = self.read_prefixes(batch, starts)
        tokens = on_host(batch.input_ids).astype(np.int64)
        if extends:
            terms = term(tokens, np.concatenate(list(map(np.arange, starts, ends))))
            pieces = np.split(terms, np.cumsum(counts)[:-1])
            runs = [(seed + p.cumsum()) % MODULUS for seed, p in zip(seeds, pieces, strict=True)]
            hashes, last = np.concatenate(runs), np.array([run[-1] for run in runs])
        else:
            terms = np.array(list(map(term, tokens.tolist(), starts)))
            hashes = last = (terms + seeds) % MODULUS
            runs = []
        slot_ids = on_host(batch.out_cache_loc)
        self.write(batch, Computed(starts, seeds, runs, last, slot_ids, hashes, terms))
        return next_token(last)

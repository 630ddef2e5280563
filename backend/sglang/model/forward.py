"""The forward pass. It reads and writes the same slots as SGLang's attention kernels would.

A token depends on every KV slot of its prefix and on all that the other layers read, so a wrong
slot anywhere shows in the output. The arithmetic is on the host, on any device.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from slotsim.backend.sglang import source
from slotsim.backend.sglang.model.launches import launched
from slotsim.backend.sglang.model.layers import Computed, Layer
from slotsim.backend.sglang.model.layout import layout_of
from slotsim.backend.sglang.model.lengths import disagreements, spans_of
from slotsim.backend.sglang.model.storage import Array, on_host, token_table
from slotsim.invariants.violation import Violation
from slotsim.tokens import MODULUS, next_token, term

_TRTLLM_PAGE_SIZES = (16, 32, 64, 128)


class IllegalAccess(Exception):
    """SGLang gave the forward a slot outside its pool. On a GPU, this kills the server."""


@contextlib.contextmanager
def within_bounds(who: str) -> Iterator[None]:
    try:
        yield
    except IndexError as error:
        raise IllegalAccess(f"illegal memory access in {who}: {error}") from None


class StandInBackend:
    """An attention backend that answers as SGLang's base class does, and plans nothing."""

    needs_cpu_seq_lens = True

    def __getattr__(self, name: str) -> Any:
        base = source.find("layers.attention.base_attn_backend:AttentionBackend")
        default = getattr(base, name)
        return default.__get__(self) if hasattr(default, "__get__") else default

    def init_forward_metadata(self, batch: Any) -> None:
        return


class StandInAttention(StandInBackend):
    """The model runner's attention backend. It holds all of the stand-in's state for one engine."""

    def __init__(self, runner: Any, layers: Sequence[type[Layer]]) -> None:
        self._runner = runner
        self.layout = layout_of(runner)
        self._rows = token_table(runner)
        self._kv = self.layout.full_attention()
        self.reached: set[str] = set()
        self._layers = [kind(runner, self.reached) for kind in layers if kind.is_in(runner)]
        self.modes: dict[str, Callable[[Any], Array]] = {}
        """The features' own kinds of forward, by the name of SGLang's `ForwardMode`."""
        self.before_reads: list[Callable[[Any], None]] = []
        """Each is given the batch, where a real layer would ask its pool for its tensors."""
        self.newest_hashes: Array = np.empty(0, dtype=np.int64)
        """For each token of the newest forward. They stand for its hidden states."""
        self.misread: list[Violation] = []
        """What a forward has read wrong, where no output would show it."""

    def __getattr__(self, name: str) -> Any:
        """Whatever else SGLang asks gets a layer's answer, or else its base class's."""
        for layer in self._layers:
            if hasattr(layer, name):
                return getattr(layer, name)
        return super().__getattr__(name)

    def shared_read_ends(self, mode: Any) -> Any:
        """Only `trtllm_mha` says when a prefill has planned, so this does where that could run."""
        runner, usual = self._runner, super().__getattr__("shared_read_ends")(mode)
        could_be_trtllm = (
            runner.page_size in _TRTLLM_PAGE_SIZES
            and runner.page_size == runner.token_to_kv_pool_allocator.page_size  # No `dcp_size`.
            and not (runner.use_mla_backend or any(layer.has_states for layer in self._layers))
        )
        return type(usual).PRE_REPLAY if could_be_trtllm and mode.name == "EXTEND" else usual

    def forward(self, batch: Any) -> torch.Tensor:
        """The next token of each request."""
        self._runner._maybe_execute_deferred_mamba_cow_and_clear(batch)
        with launched(self._runner, batch), within_bounds("the forward"):
            for ask in self.before_reads:
                ask(batch)
            tokens = self.modes.get(batch.forward_mode.name, self._advance)(batch)
        return torch.from_numpy(tokens).to(batch.input_ids.device)

    def prefix_slots(self, batch: Any, lengths: list[int]) -> list[Array]:
        rows = zip(batch.req_pool_indices.tolist(), lengths, strict=True)
        return [self._rows.row(row, 0, length) for row, length in rows]

    def read_prefixes(self, batch: Any, lengths: list[int]) -> list[int]:
        """The hash of each request's prefix, from everything that attention would read."""
        prefixes = self.prefix_slots(batch, lengths)
        seeds = [each % MODULUS for each in self.layout.attended(self._kv, batch, prefixes)]
        for layer in self._layers:
            seeds = layer.read(batch, prefixes, seeds)
        return seeds

    def write(self, batch: Any, computed: Computed) -> None:
        self.newest_hashes = computed.hashes
        self._kv.write(computed.slot_ids, computed.hashes, computed.terms)
        for layer in self._layers:
            layer.write(batch, computed)

    def _advance(self, batch: Any) -> Array:
        starts, ends = spans_of(batch)
        self.misread += disagreements(batch, starts, ends)
        seeds = self.read_prefixes(batch, starts)
        tokens, positions = on_host(batch.input_ids).astype(np.int64), on_host(batch.positions)
        if batch.forward_mode.is_extend():
            terms = term(tokens, positions.astype(np.int64))
            pieces = np.split(terms, np.cumsum(batch.extend_seq_lens_cpu)[:-1])
            runs = [(seed + p.cumsum()) % MODULUS for seed, p in zip(seeds, pieces, strict=True)]
            hashes, last = np.concatenate(runs), np.array([run[-1] for run in runs])
        else:
            terms = np.array(list(map(term, tokens.tolist(), positions.tolist())))
            hashes = last = (terms + seeds) % MODULUS
            runs = []
        slot_ids = self.layout.written(batch)
        self.write(batch, Computed(starts, seeds, runs, last, slot_ids, hashes, terms))
        return next_token(self._with_new_tokens(batch, seeds, starts, ends))

    def _with_new_tokens(
        self, batch: Any, seeds: list[int], starts: list[int], ends: list[int]
    ) -> Array:
        """A token is written to `out_cache_loc`, but attention finds it through the token table."""
        spans = zip(batch.req_pool_indices.tolist(), seeds, starts, ends, strict=True)
        sums = [seed + self._kv.attend(self._rows.row(row, *span)) for row, seed, *span in spans]
        return np.array([each % MODULUS for each in sums])

"""The forward pass. It reads and writes the same slots as SGLang's attention kernels would.

A token depends on every KV slot of its prefix, on the window's slots and on the Mamba state, so
a wrong slot anywhere shows in the output. The arithmetic is on the host, on any device.
"""

import collections
from typing import Any

import numpy as np
import torch

from slotsim.backend.sglang import source
from slotsim.backend.sglang.model.storage import Array, Storage, agreed, on_host
from slotsim.tokens import MODULUS, next_token, term

REJECTED = 0
"""A token that the model never says: it is every wrong draft, and the answer to one."""

_STATE_CHUNK_TOKENS = 64
"""The linear-attention kernels keep a state at each multiple of this, counted from the prefix."""


class IllegalAccess(Exception):
    """SGLang gave the forward a slot outside its pool. On a GPU, this kills the server."""


class StandInAttention:
    """The model runner's attention backend. It holds all of the stand-in's state for one engine."""

    needs_cpu_seq_lens = True

    def __init__(self, runner: Any) -> None:
        self._runner = runner
        self.storage = Storage(runner)
        self.right_drafts: tuple[int, ...] = ()
        """How many drafts are right at each verify of a request, repeating. Empty is all."""
        self.tracked_slots: list[int] = []
        """Where the last verify was told to keep a checkpoint. -1 is a slot that was not there."""
        self._verify_counts: collections.Counter[str] = collections.Counter()
        self._verified: tuple[list[int], Array] = ([], np.empty(0))

    def __getattr__(self, name: str) -> Any:
        """Whatever else SGLang asks gets its base class's answer."""
        base = source.find("layers.attention.base_attn_backend:AttentionBackend")
        default = getattr(base, name)
        return default.__get__(self) if hasattr(default, "__get__") else default

    def forward(self, batch: Any) -> torch.Tensor:
        """The next token of each request. A verify gives each a row, with one for each draft."""
        self._runner._maybe_execute_deferred_mamba_cow_and_clear(batch)
        slots = []
        if self.storage.states is not None:
            slots = self._runner.req_to_token_pool.get_mamba_indices(
                batch.req_pool_indices
            ).tolist()
        try:
            if batch.forward_mode.is_target_verify():
                tokens = self._verify(batch, slots)
            else:
                tokens = next_token(self._advance(batch, slots))
        except IndexError as error:
            raise IllegalAccess(f"illegal memory access in the forward: {error}") from None
        return torch.from_numpy(tokens).to(batch.input_ids.device)

    def _advance(self, batch: Any, slots: list[int]) -> Array:
        ends = batch.seq_lens.tolist()
        extends = batch.forward_mode.is_extend()
        counts = list(batch.extend_seq_lens_cpu) if extends else [1] * len(ends)
        starts = [end - count for end, count in zip(ends, counts, strict=True)]
        seeds = self._read_prefixes(batch, starts, slots)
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
        self._write_tokens(batch, hashes, terms)
        if self.storage.states is not None:
            self.storage.states.write(slots, last)
            self._track(batch, starts, seeds, runs, last)
        return last

    def _read_prefixes(self, batch: Any, lengths: list[int], slots: list[int]) -> list[int]:
        """The hash of each request's prefix, from everything that attention would read."""
        storage, seeds = self.storage, []
        for row, length in zip(batch.req_pool_indices.tolist(), lengths, strict=True):
            ids = storage.rows.read(row, slice(length))
            seed = storage.kv.attend(ids)
            if storage.window is not None and storage.window_ids is not None:
                recent = ids[-self._runner.sliding_window_size :]
                seed += storage.window.attend(storage.window_ids.read(recent))
                seed -= storage.kv.attend(recent)
            seeds.append(seed % MODULUS)
        if storage.states is not None:
            seeds = list(map(agreed, storage.states.read(np.array(slots)).tolist(), seeds))
        return seeds

    def _write_tokens(self, batch: Any, hashes: Array, terms: Array) -> None:
        storage, ids = self.storage, on_host(batch.out_cache_loc)
        storage.kv.write(ids, hashes, terms)
        if storage.window is not None and storage.window_ids is not None:
            storage.window.write(storage.window_ids.read(ids), hashes, terms)

    def _track(
        self, batch: Any, starts: list[int], seeds: list[int], runs: list[Array], last: Array
    ) -> None:
        """Write the checkpoints that the batch asks for, by the hybrid attention backend's rule.

        A decode copies the new state. A prefill takes the conv state at the last chunk boundary
        before the tracked length. It takes the temporal state from there too, unless that length
        is itself on a boundary, when it takes the final one.
        """
        if batch.mamba_track_mask is None or self.storage.states is None:
            return
        for index, tracked in enumerate(batch.mamba_track_mask.tolist()):
            if not tracked:
                continue
            conv = temporal = last[index]
            if runs:
                length = batch.mamba_track_seqlens.tolist()[index] - starts[index]
                boundary = length - length % _STATE_CHUNK_TOKENS
                conv = runs[index][boundary - 1] if boundary > 0 else seeds[index]
                temporal = temporal if boundary == length else conv
            slot = batch.mamba_track_indices.tolist()[index]
            self.storage.states.write([slot], [conv], [temporal])

    def _verify(self, batch: Any, slots: list[int]) -> Array:
        """Run a chain of drafts, made up here so that exactly the scenario's number are right."""
        starts = batch.seq_lens.tolist()
        first_tokens = on_host(batch.input_ids).reshape(len(starts), -1)
        width = first_tokens.shape[1]
        right_counts = [self._next_right_count(rid, width) for rid in batch.rids]
        hashes, terms = [], []
        for index, hashed in enumerate(self._read_prefixes(batch, starts, slots)):
            token = int(first_tokens[index, 0])
            for step in range(width):
                terms.append(term(token, starts[index] + step))
                hashed = (hashed + terms[-1]) % MODULUS
                hashes.append(hashed)
                token = next_token(hashed) if step < right_counts[index] else REJECTED
        self._write_tokens(batch, np.array(hashes), np.array(terms))
        table = np.array(hashes).reshape(-1, width)
        self._verified = slots, table
        accepted = np.arange(width) <= np.array(right_counts)[:, None]
        return np.where(accepted, next_token(table), REJECTED)

    def _next_right_count(self, rid: str, width: int) -> int:
        pattern = self.right_drafts or (width,)
        self._verify_counts[rid] += 1
        return min(pattern[(self._verify_counts[rid] - 1) % len(pattern)], width - 1)

    def update_mamba_state_after_mtp_verify(
        self,
        last_correct_step_indices: torch.Tensor,
        mamba_track_indices: torch.Tensor | None,
        mamba_steps_to_track: torch.Tensor | None,
        **_: object,
    ) -> None:
        """A verify leaves the states alone, until SGLang says which step to keep and to track."""
        slots, hashes = self._verified
        targets = [(slots, last_correct_step_indices.tolist())]
        if mamba_track_indices is not None and mamba_steps_to_track is not None:
            targets.append((mamba_track_indices.tolist(), mamba_steps_to_track.tolist()))
            self.tracked_slots = [
                slot for slot, step in zip(*targets[-1], strict=True) if step >= 0
            ]
        for slot_ids, steps in targets:
            for row, slot, step in zip(hashes, slot_ids, steps, strict=True):
                if slot >= 0 and step >= 0 and self.storage.states is not None:
                    self.storage.states.write([slot], [row[step]])

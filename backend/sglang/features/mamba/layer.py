"""A linear-attention layer: it goes on from a request's state, and keeps checkpoints of it."""

from typing import Any

import numpy as np
import torch

from slotsim.backend.operations import Space
from slotsim.backend.sglang import device
from slotsim.backend.sglang.features.mamba.storage import agreed, state_pools, states_of
from slotsim.backend.sglang.model.layers import Computed, Layer
from slotsim.backend.sglang.model.storage import Array, Table, on_host

_MAPPING = "state-mapping"
_HOST_MASK = "mamba_prefill_track_mask_cpu"
_STATE_CHUNK_TOKENS = 64
"""The linear-attention kernels keep a state at each multiple of this, counted from the prefix."""


def has_only_convolutions(runner: Any) -> bool:
    pool = state_pools(runner)[0]
    return pool is not None and not pool.mamba_cache.temporal.numel()


class StateLayer(Layer):
    has_states = True

    def __init__(self, runner: Any, reached: set[str]) -> None:
        super().__init__(runner, reached)
        self._states = states_of(runner)
        self._mapping = Table(runner.req_to_token_pool.req_index_to_mamba_index_mapping, _MAPPING)
        device.current().lanes.races.spaces[_MAPPING] = Space("req", 1, "the table of states")
        self._slots: list[int] = []
        """Those of the newest forward's requests."""
        self._verified: list[Array] = []

    @classmethod
    def is_in(cls, runner: Any) -> bool:
        return state_pools(runner)[0] is not None and not has_only_convolutions(runner)

    def read(self, batch: Any, prefixes: list[Array], seeds: list[int]) -> list[int]:
        table = self.runner.req_to_token_pool
        self._mapping.note(on_host(batch.req_pool_indices))
        self._slots = table.get_mamba_indices(batch.req_pool_indices).tolist()
        return list(map(agreed, self._states.read(np.array(self._slots)).tolist(), seeds))

    def write(self, batch: Any, computed: Computed) -> None:
        if batch.forward_mode.is_target_verify():
            self._verified = computed.runs
            return
        self._states.write(self._slots, computed.last)
        if batch.mamba_track_mask is not None:
            self._track(batch, computed)

    def _track(self, batch: Any, computed: Computed) -> None:
        """Write the checkpoints that the batch asks for. A decode copies the new state."""
        rows = np.flatnonzero(on_host(batch.mamba_track_mask)).tolist()
        tracked = {index: (computed.last[index],) * 2 for index in rows}
        if computed.runs and (rows or any(getattr(batch, _HOST_MASK, None) or ())):
            tracked = self.tracked(batch, computed.runs)
        for index, (conv, temporal) in tracked.items():
            self._states.write([batch.mamba_track_indices.tolist()[index]], [conv], [temporal])

    def tracked(self, batch: Any, runs: list[Array]) -> dict[int, tuple[int, int]]:
        """A prefill's conv and temporal checkpoints, by the hybrid attention backend's rule.

        Each is from the last boundary before the tracked length. But where that length is itself
        on a kernel's boundary, the temporal state is the final one. From 0.5.21, the rows and the
        temporal states are planned from copies on the host.
        """
        mask = batch.mamba_track_mask.tolist()
        counts = on_device = (batch.mamba_track_seqlens - batch.extend_prefix_lens).tolist()
        names = (_HOST_MASK, "mamba_track_seqlens_cpu")
        host_mask, host_lengths = (getattr(batch, name, None) or () for name in names)
        if len(host_mask) == len(host_lengths) == len(runs):
            mask, counts = host_mask, np.subtract(host_lengths, batch.extend_prefix_lens_cpu)
        found = {}
        for index in np.flatnonzero(mask).tolist():
            run, chunked = runs[index], counts[index] - counts[index] % _STATE_CHUNK_TOKENS
            temporal = run[-1] if chunked == counts[index] else self.after(chunked, run)
            found[index] = self.after(self.floored(on_device[index]), run), int(temporal)
        return found

    def floored(self, count: int) -> int:
        """To SGLang's `mamba_cache_chunk_size`."""
        return count - count % max(_STATE_CHUNK_TOKENS, int(self.runner.page_size))

    @staticmethod
    def after(count: int, run: Array) -> int:
        """The state after this many new tokens. Outside them, a kernel copies no valid one."""
        return int(run[count - 1]) if 0 < count <= len(run) else 0

    def update_mamba_state_after_mtp_verify(
        self,
        last_correct_step_indices: torch.Tensor,
        mamba_track_indices: torch.Tensor | None,
        mamba_steps_to_track: torch.Tensor | None,
        **_: object,
    ) -> None:
        """A verify leaves the states alone, until SGLang says which step to keep and to track."""
        targets = [(self._slots, last_correct_step_indices.tolist())]
        if mamba_track_indices is not None and mamba_steps_to_track is not None:
            targets.append((mamba_track_indices.tolist(), mamba_steps_to_track.tolist()))
            self.reached.update(
                "track-no-spare-slot" if slot < 0 else "track-boundary"
                for slot, step in zip(*targets[-1], strict=True)
                if step >= 0
            )
        for slot_ids, steps in targets:
            for run, slot, step in zip(self._verified, slot_ids, steps, strict=True):
                if slot >= 0 and step >= 0:
                    self._states.write([slot], [run[step]])

"""A forward does not wait for its load-back as a whole. Each layer asks its pool for its tensors,
and the pool's getter makes the stream wait for that layer's copy."""

from typing import Any

import numpy as np

from slotsim.backend.sglang import source
from slotsim.backend.sglang.features.mamba.storage import state_pools, states_of
from slotsim.backend.sglang.model.forward import StandInAttention
from slotsim.backend.sglang.model.storage import on_host


class LayerWaits:
    """In every stand-in model, full attention is the last layer, and any other kind the first."""

    def __init__(self, runner: Any) -> None:
        self._runner = runner
        self._attention: StandInAttention = runner.attn_backend
        self._last = runner.model_config.num_hidden_layers - 1
        layout = self._attention.layout
        self._states = None if state_pools(runner)[0] is None else states_of(runner)
        self._window = layout.window() if layout.has_window() else None

    def __call__(self, batch: Any) -> None:
        """The first layer reads before the last one waits, or that wait would cover for both."""
        keys, table = self._runner.token_to_kv_pool, self._runner.req_to_token_pool
        is_prefill = batch.forward_mode.is_extend() and not batch.forward_mode.is_target_verify()
        if self._states is not None:
            if hasattr(table, "mamba2_layer_cache"):
                table.mamba2_layer_cache(0)
            else:
                keys.layer_router.read(0, source.find("model_executor.model_runner:STATE_PART"))
            if is_prefill:
                self._states.read(on_host(table.get_mamba_indices(batch.req_pool_indices)).copy())
        if self._window is not None:
            keys.get_key_buffer(0)
            if is_prefill:
                prefixes = self._attention.prefix_slots(batch, batch.extend_prefix_lens_cpu)
                windows = [ids[-self._runner.sliding_window_size :] for ids in prefixes]
                self._window.attend(self._attention.layout.window_ids(np.concatenate(windows)))
        keys.get_key_buffer(self._last)

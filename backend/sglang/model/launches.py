"""Give a stand-in's forward its place on SGLang's current stream, as the real runners do."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from slotsim.backend.sglang import device, source
from slotsim.backend.sglang.device.forwards import Forward

_BACKENDS = "layers.attention.base_attn_backend"
_PUBLISH = "model_executor.runner_utils.shared_read_event:maybe_publish_prefill_shared_read_done"


@contextlib.contextmanager
def launched(runner: Any, batch: Any) -> Iterator[None]:
    """Around all that a forward reads and writes."""
    current = device.current()
    stream = current.stream()
    current.catch_up(stream.clock)
    forward = Forward(stream)
    if current.is_cpu and not runner.is_draft_worker:
        _publish_read_done(runner, batch)
    current.forward = forward
    try:
        yield
    finally:
        current.forward = None
    mode = batch.forward_mode
    is_prefill = mode.is_extend() and not mode.is_target_verify()
    token_count = len(batch.input_ids) if is_prefill else batch.batch_size
    operation = forward.end(None if runner.is_draft_worker else token_count)
    if operation is not None and not current.is_cpu:
        current.unread.append(operation)


def _publish_read_done(runner: Any, batch: Any) -> None:
    """Tell the barrier that the plan is made, wherever a real backend would.

    Without this event, the barrier waits for the whole forward.
    """
    if batch.forward_mode.is_decode() or batch.forward_mode.is_target_verify():
        runner.shared_read_done_event = torch.cpu.Event()
        runner.shared_read_done_event.record()
    elif source.locate(f"{_BACKENDS}:AttentionBackend.resolve_prefill_shared_read_ends"):
        ends = runner.attn_backend.resolve_prefill_shared_read_ends(batch)
        source.find(_PUBLISH)(runner, ends, torch.cpu)

"""Give a stand-in's forward its place on SGLang's current stream, as the real runners do.

The write-after-read barrier waits for an event that a runner records once a forward has planned.
With no event, it waits for the whole forward. So the stand-in records one wherever some real
server would, which leaves the fewest things ordered, and nowhere else.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch

from slotsim.backend.sglang import device, source
from slotsim.backend.sglang.device.forwards import Forward

_BACKEND = "layers.attention.base_attn_backend:AttentionBackend"
_PUBLISH = "model_executor.runner_utils.shared_read_event:maybe_publish_prefill_shared_read_done"
_DRAFT_GRAPHS = "speculative.eagle_draft_extend_cuda_graph_runner"


@contextlib.contextmanager
def launched(runner: Any, batch: Any) -> Iterator[None]:
    """Around all that a forward reads and writes."""
    current = device.current()
    stream = current.stream()
    current.catch_up(stream.clock)
    forward = Forward(stream)
    mode = batch.forward_mode
    is_prefill = mode.is_extend() and not mode.is_target_verify()
    if current.is_cpu:
        if _graph_publishes(runner, mode):
            runner.shared_read_done_event = torch.cpu.Event()
            runner.shared_read_done_event.record()
        elif is_prefill and not runner.is_draft_worker:
            _publish_prefill(runner, batch)
    current.forward = forward
    try:
        yield
    finally:
        current.forward = None
    token_count = len(batch.input_ids) if is_prefill else batch.batch_size
    operation = forward.end(None if runner.is_draft_worker else token_count)
    if operation is not None and not current.is_cpu:
        current.unread.append(operation)


def _graph_publishes(runner: Any, mode: Any) -> bool:
    """A decode, a verify and the draft extend after one are CUDA graphs."""
    if runner.is_draft_worker:
        if not mode.is_draft_extend_v2():
            return False
        if not hasattr(source.module(_DRAFT_GRAPHS), "SharedReadEnds"):
            return True  # Up to 0.5.21, its runner does not ask the backend.
    elif not (mode.is_decode() or mode.is_target_verify()):
        return False
    declare = _optional(f"{_BACKEND}.shared_read_ends")
    return bool(declare) and declare(runner.attn_backend, mode).name in ("PRE_REPLAY", "IN_REPLAY")


def _publish_prefill(runner: Any, batch: Any) -> None:
    """SGLang's own code decides, from its settings and from what the backend declares."""
    if not (publish := _optional(_PUBLISH)):
        return
    if not (resolve := _optional(f"{_BACKEND}.resolve_prefill_shared_read_ends")):
        publish(runner, batch, torch.cpu)  # Up to 0.5.22, it asks the backend itself.
    elif "num_qo_tokens" in resolve.__code__.co_varnames:
        ends = resolve(runner.attn_backend, batch, num_qo_tokens=len(batch.input_ids))
        publish(runner, ends, torch.cpu)
    else:
        publish(runner, resolve(runner.attn_backend, batch), torch.cpu)


@functools.cache
def _optional(place: str) -> Any:
    found = source.locate(place)
    return found and getattr(*found)

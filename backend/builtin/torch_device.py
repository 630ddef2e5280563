"""The torch pool's device: transfers that do not block, streams, and CUDA graphs.

Free lists, handles and the window mapping live on the default stream. State and KV storage are
written only on the streams `forward` and `load`. A CPU has no streams, so there a forward or a
copy runs as the runner completes it.
"""

import functools
import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from slotsim.backend.sync.names import DEVICE_NAME
from slotsim.errors import SlotsimError


def find_device(name: str) -> "Device":
    if name == "cuda" and not torch.cuda.is_available():
        raise SlotsimError("--device cuda needs a GPU that torch can see. Use --device cpu here.")
    return _cuda_device() if name == "cuda" else Device(name)


@functools.cache
def _cuda_device() -> "CudaDevice":
    """One for the process, so that each engine's forwards queue behind the last engine's."""
    return CudaDevice()


class Device:
    def __init__(self, name: str) -> None:
        self.where = torch.device(name)
        self.has_queue = name != "cpu" or name is DEVICE_NAME
        """The host hands over a forward as it launches it. So it does on the CPU that stands
        for a GPU under `--check sync`, which has to watch that code at the launch."""

    def zeros(self, *shape: int, dtype: torch.dtype = torch.int64) -> Tensor:
        return torch.zeros(shape, dtype=dtype, device=self.where)

    def arange(self, start: int, end: int) -> Tensor:
        return torch.arange(start, end, device=self.where)

    def pinned(self, *shape: int) -> Tensor:
        """Host memory that a copy can reach without blocking."""
        return torch.zeros(shape, dtype=torch.int64, pin_memory=self.where.type == "cuda")

    def upload(self, values: Sequence[Any]) -> Tensor:
        staged = torch.tensor(values, dtype=torch.int64, pin_memory=self.where.type == "cuda")
        return staged.to(self.where, non_blocking=True)

    def download(self, tensor: Tensor) -> Callable[[], list[int]]:
        """Start a copy to the host. Only calling the result waits for it."""
        return tensor.tolist

    @contextmanager
    def on_stream(self, name: str, *inputs: Tensor) -> Iterator[None]:
        """Queue work behind the stream's earlier work, and behind whatever computes `inputs`."""
        yield

    def wait_stream(self, name: str, other: str) -> None:
        """Queue a stream's later work behind what the other has been given so far."""

    def follow(self, *names: str) -> None:
        """The same for the default stream."""

    def mark(self) -> Callable[[], None]:
        """Calling the result waits for what the current stream has been given so far."""
        return lambda: None

    def capture(self, function: Callable[[], Tensor]) -> Callable[[], Tensor]:
        """A quicker way to call `function`, which reads only tensors that stay in place."""
        return function


class CudaDevice(Device):
    def __init__(self) -> None:
        super().__init__("cuda")
        self.cuda: Any = torch.cuda  # Its classes have no annotations.
        self.streams = {name: self.cuda.Stream() for name in ("forward", "write", "load")}
        self._first_graph: Any = None

    def download(self, tensor: Tensor) -> Callable[[], list[int]]:
        staged = self.pinned(*tensor.shape)
        staged.copy_(tensor, non_blocking=True)
        wait_for_copy = self.mark()

        def wait() -> list[int]:
            wait_for_copy()
            return staged.tolist()

        return wait

    @contextmanager
    def on_stream(self, name: str, *inputs: Tensor) -> Iterator[None]:
        stream = self.streams[name]
        stream.wait_event(self.cuda.current_stream().record_event())
        for tensor in inputs:
            # Otherwise the allocator could hand its memory out again while the stream reads it.
            tensor.record_stream(stream)
        with self.cuda.stream(stream):
            yield

    def wait_stream(self, name: str, other: str) -> None:
        self.streams[name].wait_event(self.streams[other].record_event())

    def follow(self, *names: str) -> None:
        for name in names:
            self.cuda.current_stream().wait_event(self.streams[name].record_event())

    def mark(self) -> Callable[[], None]:
        wait: Callable[[], None] = self.cuda.current_stream().record_event().synchronize
        return wait

    def capture(self, function: Callable[[], Tensor]) -> Callable[[], Tensor]:
        """Call it on the forward stream. `torch.cuda.graph` would first wait for the device."""
        function()  # Kernels must be loaded before a capture.
        graph = self.cuda.CUDAGraph()
        # Graphs replay in turn and each output is used at once, so they can share their memory.
        self._first_graph = self._first_graph or graph
        with _no_collection():
            graph.capture_begin(None if graph is self._first_graph else self._first_graph.pool())
            try:
                output = function()
            finally:
                graph.capture_end()

        def replay() -> Tensor:
            graph.replay()
            return output

        return replay


@contextmanager
def _no_collection() -> Iterator[None]:
    """Collecting an earlier engine's graph during a capture would spoil that capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()

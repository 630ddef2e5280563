"""Hold the race that slotsim predicts against torch's CUDA sanitizer, with the fault and without.

The sanitizer judges whole tensors, so it would object to a copy and a forward that use different
slots of one pool. The specimen has no such pair, and no decode, whose graph it could not see into.
It must run in a process of its own: importing the sanitizer switches torch's tracing on for good.
"""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import torch
from msgspec.structs import replace
from torch.cuda import _gpu_trace as trace

from slotsim.backend import loading
from slotsim.backend.builtin import torch_device
from slotsim.backend.protocol import Target
from slotsim.invariants.holds import Census, Pool
from slotsim.scenarios.reader import read_specimen
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.writer import with_settings
from slotsim.sim.runner import execute

FAULT = "load-back-overtakes"
MODELS = {"full": {}, "mamba": {"mamba_track_interval": 8}}

Pairs = set[tuple[str | None, str | None]]
"""For each race, the stream of the earlier access and that of the later."""


class Comparison(NamedTuple):
    title: str
    is_planted: bool
    predicted: Pairs
    sanitized: Pairs
    copied: bool

    @property
    def problem(self) -> str | None:
        if self.predicted != self.sanitized:
            return (
                f"{self.title}: predicted {self.predicted}, but the sanitizer has {self.sanitized}"
            )
        if not self.copied or bool(self.predicted) != self.is_planted:
            return f"{self.title}: there was nothing to compare"
        return None


def compare(device: str) -> list[Comparison]:
    comparisons = []
    with contextlib.nullcontext() if device == "cuda" else _rehearsed():
        for (model, config), fault in itertools.product(MODELS.items(), (FAULT, None)):
            scenario = with_settings(read_specimen(FAULT).scenario, {"model": model, **config})
            findings = execute(scenario, loading.load(Target(fault=fault))).findings
            races = [finding.race for finding in findings if finding.race]
            predicted = {(race.earlier.stream, race.later.stream) for race in races}
            title = f"{model}, {'with' if fault else 'without'} the fault"
            sanitized = _sanitized(scenario, fault)
            comparisons.append(Comparison(title, bool(fault), predicted, *sanitized))
    return comparisons


def _sanitized(scenario: Scenario, fault: str | None) -> tuple[Pairs, bool]:
    """The races on the pools' storage, and whether anything was loaded back."""
    from torch.cuda._sanitizer import cuda_sanitizer

    engine = loading.load(Target(backend="torch", device="cuda", fault=fault))
    built, errors = [], []

    def build(scenario: Scenario, *, record: bool) -> Any:
        backend: Any = engine.build(scenario, record=record)
        # A census waits for the forwards, and the sanitizer would rightly take that for order.
        backend.census = lambda: Census([Pool("none", 0, free=[])])
        built.append(backend.memory)
        return backend

    handler = cuda_sanitizer.dispatch.event_handler
    judge = handler._handle_kernel_launch

    def keep_errors(*launch: Any) -> list[Any]:
        errors.extend(judge(*launch))
        return []  # Or it would raise in the engine, at the first.

    unpredicted = with_settings(scenario, {"races": False})
    with mock.patch.object(handler, "_handle_kernel_launch", keep_errors), cuda_sanitizer.dispatch:
        result = execute(unpredicted, replace(engine, build=build))
    storage, streams = built[0].storage, built[0].device.streams
    # It keeps what it knows of a view after the memory is reused, so it is wrong about some others.
    pools = {each.data_ptr() for each in (storage.kv, storage.states.conv, storage.states.temporal)}
    names = {stream.cuda_stream: name for name, stream in streams.items()}
    races = {
        (names.get(error.previous_access.stream), names.get(error.current_access.stream))
        for error in errors
        if error.data_ptr in pools
    }
    return races, "load-back" in result.reached


_handles = itertools.count(1)


class _Event:
    """Like `_Stream`, it only tells the sanitizer what CUDA's would."""

    def __init__(self) -> None:
        self.cuda_event = next(_handles)
        trace.EventCreationCallbacks.fire_callbacks(self.cuda_event)

    def synchronize(self) -> None:
        trace.EventSynchronizationCallbacks.fire_callbacks(self.cuda_event)


class _Stream:
    def __init__(self, *, is_default: bool = False) -> None:
        self.cuda_stream = 0 if is_default else next(_handles)

    def record_event(self) -> _Event:
        event = _Event()
        trace.EventRecordCallbacks.fire_callbacks(event.cuda_event, self.cuda_stream)
        return event

    def wait_event(self, event: _Event) -> None:
        trace.EventWaitCallbacks.fire_callbacks(event.cuda_event, self.cuda_stream)


@contextlib.contextmanager
def _rehearsed() -> Iterator[None]:
    """Run `CudaDevice` and the whole sanitizer on tensors that only say that they are on a GPU."""
    current = [_Stream(is_default=True)]

    @contextlib.contextmanager
    def on(stream: _Stream) -> Iterator[None]:
        current.append(stream)
        yield
        current.pop()

    streams = {"Stream": _Stream, "stream": on, "current_stream": lambda: current[-1]}
    with mock.patch.multiple(torch.cuda, **streams):
        device = torch_device.CudaDevice()
        device.where = torch.device("cpu")
        with (
            mock.patch.multiple(torch.Tensor, is_cuda=True, record_stream=lambda *_: None),
            mock.patch.object(torch_device, "find_device", lambda _: device),
        ):
            yield

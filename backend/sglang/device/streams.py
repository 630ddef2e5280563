"""`torch.cpu`'s streams and events, with the meanings that CUDA gives them.

SGLang makes the same calls on any device, and torch's own do nothing on a CPU.
"""

import contextvars
import sys
from typing import Any

import torch

from slotsim.backend import operations
from slotsim.backend.sglang import source
from slotsim.backend.sglang.device.run import SELECTED, current


class Stream:
    is_default = False

    def __init__(self, *_: object, **__: object) -> None:
        self._maker = sys._getframe(1).f_locals.get("self")

    def __setattr__(self, name: str, value: object) -> None:
        # On a CPU, SGLang replaces its schedule stream's `synchronize` with one that does nothing.
        if name != "synchronize":
            super().__setattr__(name, value)

    def name(self) -> str:
        """SGLang's own for it, such as `forward_stream`."""
        attributes = getattr(self._maker, "__dict__", {})
        return next((name for name, value in attributes.items() if value is self), "a side stream")

    def wait_event(self, event: "Event") -> None:
        self._wait(event.point())

    def wait_stream(self, stream: "Stream") -> None:
        current().end_stage()
        self._wait(current().stream(stream).record_event())

    def _wait(self, point: operations.Event) -> None:
        device = current()
        device.end_stage()
        stream = device.stream(self)
        stream.wait_event(point)
        if stream is device.stream():
            device.catch_up(stream.clock)

    def record_event(self, event: "Event | None" = None) -> "Event":
        event = event or Event()
        event.record(self)
        return event

    def query(self) -> bool:
        return self.record_event().query()

    def synchronize(self) -> None:
        self.record_event().synchronize()


class Event:
    def __init__(self, *_: object, **__: object) -> None:
        self._point: operations.Event | None = None

    def point(self) -> operations.Event:
        """SGLang keeps some events in globals, where they outlive their run."""
        lanes = current().lanes
        is_recorded = self._point is not None and self._point.lanes is lanes
        return self._point if self._point and is_recorded else operations.Event(lanes)

    def record(self, stream: Stream | None = None) -> None:
        device = current()
        device.end_stage()
        self._point = device.stream(stream).record_event()

    def wait(self, stream: Stream | None = None) -> None:
        (stream or current_stream()).wait_event(self)

    def query(self) -> bool:
        return current().is_over or self.point().query()

    def synchronize(self) -> None:
        current().wait(self.point())

    def elapsed_time(self, _: "Event") -> float:
        """Only metrics read it, and they divide by it."""
        return 1.0


class StreamContext:
    """SGLang enters the same one again and again."""

    def __init__(self, stream: Stream | None) -> None:
        self.stream = stream
        self._outer: list[contextvars.Token[Any]] = []

    def __enter__(self) -> None:
        self._outer.append(SELECTED.set(self.stream or SELECTED.get()))
        current().catch_up(current().stream().clock)

    def __exit__(self, *_: object) -> None:
        SELECTED.reset(self._outer.pop())
        current().catch_up(current().stream().clock)


class _DefaultStream(Stream):
    is_default = True


_DEFAULT = _DefaultStream()


def current_stream(*_: object, **__: object) -> Stream:
    return SELECTED.get() or _DEFAULT


def install() -> None:
    """Call before SGLang is imported."""
    stand_ins = {
        "Stream": Stream,
        "Event": Event,
        "StreamContext": StreamContext,
        "stream": StreamContext,
        "current_stream": current_stream,
        "synchronize": lambda *_, **__: current().synchronize(),
    }
    for name, stand_in in stand_ins.items():
        setattr(torch.cpu, name, stand_in)


def take_cuda_paths() -> None:
    """Call once SGLang is imported."""
    # The write-after-read barrier is always on with CUDA, and elsewhere only by this switch.
    source.find("environ:envs").SGLANG_ENABLE_WAR_BARRIER.set(True)
    # Code that a CPU server never runs, such as unified memory's compaction, names CUDA to wait.
    for name in ("Stream", "Event", "stream", "current_stream", "synchronize"):
        setattr(torch.cuda, name, getattr(torch.cpu, name))


def wait_for_results(result: Any) -> None:
    """The wait that reading a batch's tokens makes, where SGLang makes none of its own."""
    device = current()
    if not device.is_cpu:  # Its streams and events are the real ones, which know nothing of lanes.
        device.wait(device.unread.popleft())
    elif getattr(result, "copy_done", None) is None:  # `.tolist()` waits for the current stream.
        device.wait(device.stream().record_event())

"""Mooncake's transfer engine: a one-sided write, which knows addresses and nothing of requests.

A write reads its source only as it completes, and nothing cancels it. Its thread waits for it, so
the writes of one request stay in order.
"""

import contextvars
import ctypes
import functools
from collections.abc import Sequence
from typing import Any

from slotsim.backend.operations import Operation, Stream
from slotsim.backend.sglang.features.disaggregation.wire import HOSTS, Wire, own_errors_kept
from slotsim.backend.sglang.source import Function
from slotsim.invariants.violation import Violation
from slotsim.scenarios.events import Fail

Block = tuple[int, int, int]
"""A source address, a target address and a length."""

_ROOM: contextvars.ContextVar[int] = contextvars.ContextVar("room")
_STREAM: contextvars.ContextVar[Stream | None] = contextvars.ContextVar("writes", default=None)
"""Each thread has its own of both."""
_FAILED = -1
_SITUATIONS = {
    "miss": "write-failed",
    "partial": "write-partial",
    "late": "write-late",
    "slow": "write-slow",
}


def take_chunk(real: Function, queue: Any) -> Any:
    """Around a transfer thread's wait for work, to know whose its next writes are."""
    chunk = real(queue)
    if chunk is not None:  # None tells the thread to stop.
        _ROOM.set(chunk.room)
    return chunk


class TransferEngine:
    def __init__(self) -> None:
        self._wire = Wire.newest
        self._host = HOSTS["prefill" if self._wire.lanes.actor.server == "prefill" else "decode"]

    def get_session_id(self) -> str:
        return f"{self._host}:2"

    def batch_register(self, *_: object) -> int:
        return 0

    send_probe = batch_register

    def batch_transfer_sync(
        self,
        _: str,
        sources: Sequence[int],
        targets: Sequence[int],
        lengths: Sequence[int],
        *__: object,
    ) -> int:
        with own_errors_kept():
            parts = zip(sources, targets, lengths, strict=True)
            return self._write([(int(a), int(b), int(size)) for a, b, size in parts if size])

    def _write(self, blocks: list[Block]) -> int:
        wire, name = self._wire, self._wire.router.name_of(_ROOM.get())
        pools = wire.ends["decode"].addresses.ids_under(block[1:] for block in blocks) or {}

        def applies(each: Fail) -> bool:
            return each.call == "wire" and each.id in (None, name) and each.pool in (None, *pools)

        if (stream := _STREAM.get()) is None:
            _STREAM.set(stream := Stream(wire.lanes, "writes to decode"))
        failure = wire.lanes.take_failure(applies)
        if failure is None:
            self._launch(stream, name, blocks).wait()
            return 0
        wire.reach(_SITUATIONS[failure.how])
        if failure.how == "slow":
            self._launch(stream, name, blocks, failure.delay_ms).wait()
            return 0
        moved = blocks[: len(blocks) // 2] if failure.how == "partial" else []
        report = self._launch(stream, name, moved)
        if failure.how == "late":
            straggler = Stream(wire.lanes, "a write that was given up")
            self._launch(straggler, name, blocks, report.latency_ms + failure.delay_ms)
        report.wait()
        wire.router.causes.see_failed_write(name, wire.ends["prefill"].probe_interval_ms())
        return _FAILED

    def _launch(
        self, stream: Stream, name: str, blocks: list[Block], latency_ms: float | None = None
    ) -> Operation:
        prefill, decode = self._wire.ends["prefill"], self._wire.ends["decode"]
        read = prefill.addresses.ids_under(block[::2] for block in blocks)
        written = decode.addresses.ids_under(block[1:] for block in blocks)
        if read is None or written is None:
            message = f"a write for request {name} goes outside the memory that was registered"
            wrong = Violation("foreign-id", None, (), message, requests=(name,))
            (decode if read is not None else prefill).stepper.reader.reported.append(wrong)
        # The run ends at the server's next step, and what a bad write would do only hides it.
        if read is None or written is None or not decode.arrivals.admit(name, written):
            return stream.launch("wire", latency_ms=latency_ms, requests=(name,))
        writes = decode.accesses(written)
        # Prefill may free a source whose request has failed. The tokens show if decode uses it.
        reads = prefill.accesses(read, may_change=True) if prefill.holds_room(_ROOM.get()) else []
        operation = stream.launch(
            "wire",
            functools.partial(self._land, blocks),
            reads=reads,
            writes=writes,
            token_count=sum(len(each.ids) for each in writes if each.pool != "meta"),
            latency_ms=latency_ms,
            requests=(name,),
        )
        decode.arrivals.expect(operation, written)
        return operation

    def _land(self, blocks: list[Block]) -> None:
        for origin, target, length in blocks:
            ctypes.memmove(target, origin, length)

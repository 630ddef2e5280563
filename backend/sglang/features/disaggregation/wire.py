"""One run's wire: the control messages on it, and the two servers at its ends."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from slotsim.backend.operations import Lanes, Queue, Stream
from slotsim.backend.sglang import frames
from slotsim.scenarios.events import SIDES, Fail, Side

if TYPE_CHECKING:
    from slotsim.backend.sglang.features.disaggregation.feature import Disaggregation
    from slotsim.backend.sglang.features.disaggregation.router import Router

HOSTS: dict[Side, str] = {"prefill": "192.0.2.1", "decode": "192.0.2.2"}
"""They are reserved for documentation, and here are only keys of SGLang's dictionaries."""
BOOTSTRAP_PORT = 8998
MESSAGE_MS = 0.25


class Wire:
    newest: ClassVar["Wire"]

    def __init__(self, lanes: Lanes, router: "Router") -> None:
        self.lanes = lanes
        self.router = router
        self.bootstrap_server: Any = None
        self.ends: dict[Side, Disaggregation] = {}
        self.inboxes = {side: Queue[list[bytes]](lanes) for side in SIDES}
        self.own_error: Exception | None = None
        """SGLang catches what the wire raises and goes on, which would hide a slip of ours."""
        self._connections = {side: Stream(lanes, f"messages to {side}") for side in SIDES}
        Wire.newest = self

    def send(self, side: Side, message: list[bytes]) -> None:
        """There is one connection each way, so a message that is held up holds up the rest."""
        delay = self.lanes.take_failure(
            lambda each: each.call == "message" and each.side in (None, side)
        )
        if delay is not None:
            self.reach("message-delayed")
        self._connections[side].launch(
            "wire",
            lambda: self.inboxes[side].put(message),
            latency_ms=MESSAGE_MS if delay is None else delay.delay_ms,
        )

    def has_messages_for(self, side: Side) -> bool:
        return bool(self._connections[side].in_flight)

    def look_up(self) -> Fail | None:
        failure = self.lanes.take_failure(lambda each: each.call == "bootstrap")
        if failure is not None:
            self.reach("look-up-failed")
            self.router.causes.see_failed_look_up(self.router.live("decode"))
            self.stir()
        return failure

    def stir(self) -> None:
        """Something has happened that no client sees, and that may start a timer or a retry."""
        Stream(self.lanes, "the router").launch("wire", latency_ms=0)

    def reach(self, situation: str) -> None:
        self.ends["decode"].stepper.reached.add(situation)


@contextlib.contextmanager
def own_errors_kept() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if frames.raised_by_adapter(error):
            Wire.newest.own_error = error
        raise

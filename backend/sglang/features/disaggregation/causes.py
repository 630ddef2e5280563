"""Whether the scenario gives cause for a failed transfer, or for a timeout.

A timeout needs a server to have been kept waiting: by work in flight, by a pause, or by a request
that only a timeout can end. Where both have sat idle with none of these, a request is stuck.
"""

import math
from collections.abc import Collection

from slotsim.backend.operations import Lanes, Operation

_QUIET_MS = 500
"""Half of the shortest timeout, and far longer than any chain of turns that launches nothing."""
_RETRY_MS = 2500
"""Decode looks prefill up again after a second, and an idle server may be twice as late."""


class Causes:
    def __init__(self, lanes: Lanes) -> None:
        self.orphans: set[str] = set()
        """The requests that one server never gets, or has ended early."""
        self.failed: set[str] = set()
        """Those with a failure of their own."""
        self._lanes = lanes
        self._shunned_until_ms = -math.inf
        self._written: set[str] = set()
        self._in_flight: list[Operation] = []
        self._busy_ms = self._held_ms = 0.0
        """When work was last in flight, and when anything else last kept a server waiting."""
        self._was_held = False
        self._idle_ms = self._quiet_ms = 0.0
        """How long ago the first was, and either, as the latest turn began."""
        lanes.on_launch.append(self._see_launch)

    def _see_launch(self, operation: Operation) -> None:
        self._in_flight.append(operation)
        self._written.update(operation.requests)

    def see_turn(self, *, is_held: bool) -> None:
        now = self._lanes.env.now
        for each in self._in_flight:
            end_ms = (each.started_ms or 0) + each.latency_ms if each.done else now
            self._busy_ms = max(self._busy_ms, end_ms)
        self._in_flight = [each for each in self._in_flight if not each.done]
        if is_held or self._was_held:
            self._held_ms = max(self._held_ms, now)
        self._was_held = is_held
        self._idle_ms = now - self._busy_ms
        self._quiet_ms = min(self._idle_ms, now - self._held_ms)

    def see_failed_write(self, name: str, probe_interval_ms: float) -> None:
        """Prefill shuns decode until its next probe, and fails every request meanwhile."""
        self.failed.add(name)
        self._shunned_until_ms = self._lanes.env.now + 2 * probe_interval_ms

    def see_failed_look_up(self, waiting: Collection[str]) -> None:
        self.failed.update(waiting)
        self._held_ms = self._lanes.env.now + _RETRY_MS

    def explain_failure(self, name: str, sent_ms: float) -> bool:
        return name in self.failed or sent_ms <= self._shunned_until_ms

    def explain_timeout(self) -> bool:
        return self._quiet_ms < _QUIET_MS

    def explain_full_hold(self, name: str, hold_ms: float) -> bool:
        """Prefill says at once that it has stopped, unless it cannot know that a write has."""
        is_sure = name in self._written and name not in self.failed
        return not is_sure or self._idle_ms < min(_QUIET_MS, hold_ms / 2)

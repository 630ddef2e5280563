"""The writes on their way into the decode server, held against what their requests have there."""

import math
from collections.abc import Callable, Mapping

from slotsim.backend.operations import Operation
from slotsim.backend.operations.order import Clock, merge
from slotsim.backend.sglang.clock import CLOCK
from slotsim.backend.sglang.stations.stepper import Stepper
from slotsim.invariants.holds import Ids
from slotsim.invariants.violation import Violation
from slotsim.invariants.writes import check_write

ByPool = Mapping[str, Ids]
_ROUNDING_MS = 0.01


class Arrivals:
    def __init__(self, stepper: Stepper, held_by: Callable[[str], ByPool], hold_ms: float) -> None:
        self._stepper, self._held_by, self.hold_ms = stepper, held_by, hold_ms
        self._in_flight: list[tuple[Operation, ByPool]] = []
        self._deferred_ms: dict[str, float] = {}
        self._outlasted: set[str] = set()

    def admit(self, name: str, written: ByPool) -> bool:
        """Whether a write that begins now is sound. If not, the next step says so."""
        found = self._check(name, written)
        self._stepper.reader.reported += found
        self._stepper.reach({"write-outlasts-hold": name in self._outlasted})
        return not found

    def expect(self, write: Operation, written: ByPool) -> None:
        self._in_flight.append((write, written))

    def has_one_for(self, name: str) -> bool:
        return any(name in write.requests and not write.done for write, _ in self._in_flight)

    def forget_landed(self, known: Clock) -> None:
        """No call tells decode that a write which was given up has landed. It relies on time."""
        for write, _ in self._in_flight:
            if write.done:
                merge(known, write.clock)
        self._in_flight = [each for each in self._in_flight if not each[0].done]

    def strays(self) -> list[Violation]:
        for write, written in self._in_flight:
            if not write.done and (found := self._check(write.requests[0], written)):
                return found
        return []

    def see_deferred(self, name: str, since_ms: float) -> None:
        self._deferred_ms[name] = since_ms

    def see_released(self, name: str, *, is_abort_on_its_way: bool) -> bool:
        """Whether its hold had run out. Once prefill has stopped, it must not begin again."""
        held_ms = CLOCK.elapsed_ms - self._deferred_ms.get(name, math.inf)
        has_run_out = held_ms >= self.hold_ms - _ROUNDING_MS
        if has_run_out and (is_abort_on_its_way or self.has_one_for(name)):
            self._outlasted.add(name)
            self._stepper.reach({"write-outlasts-hold": self.has_one_for(name)})
        return has_run_out

    def _check(self, name: str, written: ByPool) -> list[Violation]:
        outlasted_ms = self.hold_ms if name in self._outlasted else None
        return check_write(name, written, self._held_by(name), outlasted_ms=outlasted_ms)

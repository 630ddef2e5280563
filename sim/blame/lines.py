"""The lines that one of our own runs goes through. Their count is what ends an endless loop."""

from types import FrameType
from typing import Any

from slotsim.sim.blame.scope import Scope
from slotsim.sim.blame.trace import Act, tracing
from slotsim.sim.loops import Loop, Signal

MOST_LINES = 100_000
"""In one step. It is a count and no time, so that every machine gives up on the same runs."""

Line = tuple[str, int]


class Overrun(BaseException):
    """It passes any `except Exception` of the engine's."""


class Lines:
    """`advance` goes to the runner."""

    def __init__(self, scope: Scope) -> None:
        self.all: set[Line] = set()
        self.has_overrun = False
        self._scope, self._count = scope, 0

    def advance(self, loop: Loop, now_ms: float) -> Signal:
        self._count = 0
        with tracing(self._see_call):
            return loop.step(now_ms)

    def _see_call(self, frame: FrameType, _event: str, _value: object) -> Any:
        return self._see_line if self._scope[frame.f_code.co_filename] else None

    def _see_line(self, frame: FrameType, _event: str, _value: object) -> None:
        self.all.add((frame.f_code.co_filename, frame.f_lineno))
        self._count += 1
        if self._count > MOST_LINES:
            self.has_overrun = True
            raise Overrun


def lines_of(act: Act) -> list[Line]:
    """A statement of several lines need not start at its first."""
    statement, filename = act.statement, act.call.code.co_filename
    lines = range(statement.lineno, min(statement.end_lineno or 0, statement.lineno + 3) + 1)
    own = [line for line in lines if act.call.statements.get(line) is statement]
    return [(filename, line) for line in own or [statement.lineno]]

"""What the engine has to tell since its last step: outputs, situations, allocations and frees."""

import sys
from collections.abc import Generator, Iterable
from types import FrameType
from typing import Literal, Protocol, TypeVar

from slotsim.backend.builtin.memory import Slots
from slotsim.backend.protocol import Await, Skipped, Turn
from slotsim.backend.sites import site_at
from slotsim.invariants.step import Output, Site, Step
from slotsim.scenarios.scenario import Station

Answer = TypeVar("Answer")
Steps = Generator[Step | Turn | Await | Skipped, None, Answer]
"""A station: it yields its steps, and may return an answer to its caller."""

Action = Literal["alloc", "free"]

_DETAILS = {
    "budget": "exit=budget",
    "schedule": "exit=schedule",
    "gate": "exit=gate",
    "kv": "pool=kv",
    "mamba": "pool=mamba",
    "checkpoint": "pool=checkpoint",
    "swa": "pool=swa",
}
"""How the trace shows a variant, where that is not by its name."""


class Named(Protocol):
    id: str


class Journal:
    def __init__(self, *, record: bool) -> None:
        self.record = record
        self.step_count = 0
        self.now_ms = 0.0
        self.outputs: list[Output] = []
        self.moves: list[tuple[str, Action, Slots, Site]] = []
        self._reached: dict[str, None] = {}

    def reach(self, situation: str, when: object = True) -> None:
        if when:
            self._reached[situation] = None

    def note_move(self, pool: str, action: Action, slots: Slots) -> None:
        """Note the nearest caller outside the file that calls this."""
        frame: FrameType = sys._getframe(1)
        pool_file = frame.f_code.co_filename
        while frame.f_code.co_filename == pool_file and frame.f_back is not None:
            frame = frame.f_back
        self.moves.append((pool, action, slots, site_at(frame.f_code, frame.f_lineno)))

    def step(
        self,
        station: Station,
        requests: Iterable[Named] = (),
        variant: str = "",
        *,
        partial: bool = False,
        injected: bool = False,
    ) -> Step:
        """End a step. Its site is the function that calls this."""
        code = sys._getframe(1).f_code
        step = Step(
            station,
            tuple([request.id for request in requests]),
            _DETAILS.get(variant, variant),
            site_at(code, code.co_firstlineno),
            partial=partial,
            injected=injected,
            outputs=tuple(self.outputs),
            reached=tuple(self._reached),
            variant=(variant,) if variant else (),
        )
        self.step_count += 1
        self.outputs.clear()
        self._reached.clear()
        return step

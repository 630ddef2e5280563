"""vLLM's periodic line. A leak or a stall raises nothing, and shows only there."""

from dataclasses import dataclass

from slotsim.backend.vllm.settings import DEVICE_POOL
from slotsim.scenarios.logs.page import Line
from slotsim.scenarios.logs.reading import Symptom

_STALLED_LINES = 3
"""Each line covers ten seconds."""
_LEAST_PERCENT = 0.5
"""Old releases count the placeholder block as used."""


@dataclass
class Load:
    """Of one engine. With data parallelism each has its own lines."""

    most_running: int = 0
    most_waiting: int = 0
    line: Line | None = None
    _waiting: int = 0
    _percent: float = 0
    _still_lines: int = 0

    def add(self, line: Line, *, moves: bool, running: int, waiting: int, percent: float) -> None:
        goes_on = self._still_lines and bool(waiting) == bool(self._waiting)
        self._still_lines = 0 if moves or running else 1 + (self._still_lines if goes_on else 0)
        self.line, self._waiting, self._percent = line, waiting, percent
        self.most_running = max(self.most_running, running)
        self.most_waiting = max(self.most_waiting, waiting)

    def symptom(self, *, lends_blocks: bool) -> Symptom | None:
        """What the last lines show. `lends_blocks` is for a connector to another server."""
        used = f"{self._percent:g}% of the blocks are held"
        if self._waiting and self._still_lines >= _STALLED_LINES:
            summary = f"requests wait while none runs, and {used}"
            notes = ("A paused scheduler looks the same.",)
            return Symptom(verdict="stall", pool=DEVICE_POOL, summary=summary, notes=notes)
        if self._waiting or not self._still_lines or self._percent < _LEAST_PERCENT:
            return None
        summary = f"{used} with no request running or waiting"
        if lends_blocks:
            why = "Its connector may keep blocks for another server, so this need not be a leak."
            return Symptom(verdict="unknown", pool=DEVICE_POOL, summary=summary, notes=(why,))
        why = "vLLM has no leak check. A transfer that has not ended holds blocks too."
        return Symptom(verdict="leak", pool=DEVICE_POOL, summary=summary, notes=(why,))

"""vLLM's periodic line. A leak or a stall raises nothing, and shows only there."""

from dataclasses import dataclass

from msgspec.structs import replace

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
        if not self._still_lines or not (self._waiting or self._percent >= _LEAST_PERCENT):
            return None
        if self._waiting:
            summary = f"requests wait while none runs, and {used}"
        else:
            summary = f"{used} with no request running or waiting"
        seen = Symptom(verdict="unknown", pool=DEVICE_POOL, summary=summary)
        if lends_blocks:
            return replace(seen, notes=("Its connector may be waiting for another server.",))
        if not self._waiting:
            why = "vLLM has no leak check. A transfer that has not ended holds blocks too."
            return replace(seen, verdict="leak", notes=(why,))
        if self._still_lines < _STALLED_LINES:
            more = "more such lines, which an idle vLLM prints only with VLLM_LOGGING_LEVEL=DEBUG"
            return replace(seen, missing=(more,))
        return replace(seen, verdict="stall", notes=("A paused scheduler looks the same.",))

"""SGLang's view of time. It follows the runner's virtual clock, so no run depends on the machine.

Only SGLang's modules get it. The rest of the process keeps the real one, for its time limits.
"""

import sys
import time
from typing import Any

from slotsim.backend.sglang import source

_START_SECONDS = 1000.0
_TICK_SECONDS = 1e-9
"""Each reading is later than the last, since SGLang orders queues and nodes by their times."""


class VirtualTime:
    """Takes the place of the `time` module."""

    def __init__(self) -> None:
        self._modules_seen = 0
        self.restart()

    def restart(self) -> None:
        self.now_ms = 0.0
        self._extra_seconds = _START_SECONDS

    @property
    def elapsed_ms(self) -> float:
        """The runner's time, and all that SGLang has slept. To read it does not move it."""
        return self.now_ms + 1000 * (self._extra_seconds - _START_SECONDS)

    def monotonic(self) -> float:
        self._extra_seconds += _TICK_SECONDS
        return self.now_ms / 1000 + self._extra_seconds

    def monotonic_ns(self) -> int:
        return int(self.monotonic() * 1e9)

    def sleep(self, seconds: float) -> None:
        self._extra_seconds += seconds

    perf_counter = time = monotonic
    perf_counter_ns = time_ns = monotonic_ns

    def __getattr__(self, name: str) -> Any:
        return getattr(time, name)

    def install(self) -> None:
        """Reach the modules imported since the last call: SGLang imports many of them late."""
        if len(sys.modules) == self._modules_seen:
            return
        self._modules_seen = len(sys.modules)
        for module in source.loaded_modules():
            names = vars(module)
            if names.get("time") is time:
                names["time"] = self
            for name in ("monotonic", "perf_counter", "time"):
                if names.get(name) is getattr(time, name):
                    names[name] = getattr(self, name)


CLOCK = VirtualTime()

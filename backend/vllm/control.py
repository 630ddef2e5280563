"""An operator's calls: a reset of the cache, a pause or a sleep, and the way back."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from slotsim.backend.vllm.census.reader import Reader
from slotsim.backend.vllm.stations import Stations
from slotsim.backend.vllm.worker.transfers import Link
from slotsim.scenarios.events import Flush, Pause, Resume

Call = Flush | Pause | Resume


class Control:
    """The operator waits for each call to return before making the next, and a pause takes time."""

    def __init__(self, core: Any, link: Link | None, stations: Stations, reader: Reader) -> None:
        self.calls: deque[Call] = deque()
        self._core, self._link, self._stations = core, link, stations
        self._reader = reader
        self._pending: Future[Any] | None = None
        if link is not None:
            self._watch_resets(core.scheduler.connector, link)

    def advance(self) -> None:
        """Make the calls that are due."""
        if self._pending is not None and self._pending.done():
            pending, self._pending = self._pending, None
            self._finish("pause", self._attempt(pending.result))
        while self.calls and self._pending is None:
            self._stations.at = "flush", ()
            match call := self.calls.popleft():
                case Flush():
                    self._flush(call)
                case Pause():
                    self._pause(call)
                case Resume():
                    self._resume()

    def _flush(self, call: Flush) -> None:
        reset = self._core.reset_prefix_cache
        self._stations.situations.note(
            "forced-reset", when=call.preempt and self._core.scheduler.running
        )
        self._finish("flush", self._attempt(lambda: reset(call.preempt, not call.keep_host)))

    def _pause(self, call: Pause) -> None:
        core, clears = self._core, call.mode == "retract"
        host = {"reset_connector": False} if call.keep_host else {}
        self._stations.situations.note("sleep", when=call.sleep and clears)
        if call.sleep and not core.model_executor.is_sleeping:
            result = self._attempt(lambda: core.sleep(int(clears), call.running, **host))
        else:
            result = self._attempt(lambda: core.pause_scheduler(call.running, clears, **host))
        if isinstance(result, Future):
            self._pending = result
        else:
            self._finish("pause", result)

    def _resume(self) -> None:
        if self._core.model_executor.is_sleeping:
            self._core.wake_up()
        else:
            self._core.resume_scheduler()

    def _attempt(self, call: Callable[[], Any]) -> Any:
        """False if vLLM declines. Preemption frees nothing that waits for a transfer or a batch."""
        try:
            return call()
        except RuntimeError as error:
            if self._link is None or not str(error).startswith("Failed to reset"):
                raise
            if not (self._link.jobs or self._core.batch_queue or self._reader.has_holds()):
                raise
            return False

    def _finish(self, situation: str, result: Any) -> None:
        is_declined = result is False
        variant = ("pause",) * (situation == "pause") + ("declined",) * is_declined
        self._stations.situations.note(situation, when=not is_declined)
        self._stations.step("flush", by=self._core.scheduler.reset_prefix_cache, variant=variant)

    @staticmethod
    def _watch_resets(connector: Any, link: Link) -> None:
        reset = connector.reset_cache

        def noting() -> Any:
            result = reset()
            link.forget_stores()
            return result

        connector.reset_cache = noting

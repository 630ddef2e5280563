"""vLLM's executor, with the stand-in worker in its process."""

from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any, Protocol

from vllm.v1.executor import Executor

from slotsim.backend.operations import Operation
from slotsim.backend.vllm.worker.runner import Launched, Runner


class Watcher(Protocol):
    def see_launch(self, batch: Any, launched: Launched) -> None: ...

    def see_result(self, batch: Any, launched: Launched) -> None:
        """The engine has waited for this batch, and is about to read its output."""


class _Reply(Future[Any]):
    """Its `result` is where the engine blocks on the device."""

    def __init__(self, value: Any, batch: Any, launched: Launched, watcher: Watcher) -> None:
        super().__init__()
        self.set_result(value)
        self._batch, self._launched, self._watcher = batch, launched, watcher

    def result(self, timeout: float | None = None) -> Any:
        forward: Operation | None = self._launched.forward
        if forward is not None:
            forward.wait()
        self._watcher.see_result(self._batch, self._launched)
        return super().result()


class StandInExecutor(Executor):  # type: ignore[misc]
    _last: tuple[Any, Launched]
    has_guessed = False
    """It has answered None to a call that the runner lacks."""

    def __init__(self, vllm_config: Any, runner: Runner, watcher: Watcher) -> None:
        self._runner, self._watcher = runner, watcher
        super().__init__(vllm_config)

    def _init_executor(self) -> None:
        self._runner.init_worker(self.vllm_config)

    def check_health(self) -> None:
        pass

    @classmethod
    def supports_async_scheduling(cls) -> bool:
        return True

    def collective_rpc(
        self,
        method: str,
        timeout: float | None = None,
        args: tuple[Any, ...] = (),
        kwargs: Mapping[str, Any] | None = None,
        non_block: bool = False,
    ) -> list[Any]:
        """The calls that the runner lacks are about weights, graphs and devices."""
        call = getattr(self._runner, method, None)
        self.has_guessed |= call is None
        return [call(*args, **(kwargs or {})) if call else None]

    def execute_model(self, scheduler_output: Any, non_block: bool = False) -> Any:
        launched = self._runner.execute(scheduler_output)
        self._last = scheduler_output, launched
        self._watcher.see_launch(scheduler_output, launched)
        # With tokens to compute, the output comes from `sample_tokens`.
        return self._reply(None if launched.queries else launched.output, non_block=non_block)

    def sample_tokens(self, grammar_output: Any, non_block: bool = False) -> Any:
        return self._reply(self._last[1].output, non_block=non_block)

    def _reply(self, value: Any, *, non_block: bool) -> Any:
        reply = _Reply(value, *self._last, self._watcher)
        return reply if non_block else reply.result()

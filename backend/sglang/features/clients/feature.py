"""The clients' options as a feature: the timeouts' variables, and logprobs from the stand-in."""

import functools
import inspect
from typing import Any

import torch

from slotsim.backend.sglang import source
from slotsim.backend.sglang.excuses import TIMEOUT_VARIABLES
from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.machine import nothing
from slotsim.backend.sglang.source import Function, Hook
from slotsim.backend.sglang.stations import hooks
from slotsim.backend.sglang.stations.stepper import Stepper, Visit
from slotsim.invariants.situations import OF_CLIENTS, at_prefill
from slotsim.invariants.violation import Violation
from slotsim.scenarios.settings import Sim

_RUNNER = "model_executor.model_runner:ModelRunner"


class Clients(Feature):
    situations = frozenset(OF_CLIENTS)

    @staticmethod
    def install() -> None:
        """These would look a token up in logits, which the stand-in does not have."""
        source.replace(f"{_RUNNER}.compute_logprobs_only", nothing)
        source.replace("sampling.verify_accept:TreeAccept.compute_logprobs", nothing)
        source.wrap("layers.logprob_processor:compute_spec_logprobs", around=nothing)

    @staticmethod
    def prepare(sim: Sim) -> None:
        envs = source.find("environ:envs")
        for where, users_own_s in _timeouts_of_the_environment().items():
            timeout_ms = getattr(sim, f"{where}_timeout_ms")
            variable = getattr(envs, TIMEOUT_VARIABLES[where])
            variable.set(users_own_s if timeout_ms is None else timeout_ms / 1000)

    def __init__(self, stepper: Stepper, sim: Sim) -> None:
        super().__init__(stepper, sim)
        stepper.frontend.reached = stepper.reached
        self._last_chunk = "", 0
        """The latest one that was not its prompt's last: whose it was, and where it began."""

    def _run_batch(
        self, real: Function, scheduler: Any, batch: Any, *arguments: Any, **keywords: Any
    ) -> Any:
        sent = self.stepper.frontend.sent
        for index, request in enumerate(batch.reqs) if batch.forward_mode.is_extend() else ():
            self.stepper.reached.update(at_prefill(sent[request.rid].event))
            if request is batch.chunked_req:
                self._last_chunk = request.rid, batch.prefix_lens[index]
        return real(scheduler, batch, *arguments, **keywords)

    def _donate(self, real: Function, request: Any, *arguments: Any, **keywords: Any) -> Any:
        """A chunk's donation also moves its request on, and must do so if nothing is inserted."""
        result = real(request, *arguments, **keywords)
        rid, start = self._last_chunk
        is_between_chunks = request is self.stepper.scheduler.chunked_req and request.rid == rid
        if is_between_chunks and _next_position(request) <= start:
            (name,) = self.stepper.names([request])
            message = (
                f"request {name} never finishes: after its chunk from position {start:,}, "
                f"the next one starts at {_next_position(request):,}"
            )
            self.stepper.reader.reported.append(Violation("stall", None, (), message))
            self.stepper.emit(Visit("donate", (name,), inspect.unwrap(real), variant=("running",)))
        return result

    def _forward(
        self, real: Function, runner: Any, batch: Any, *arguments: Any, **keywords: Any
    ) -> Any:
        result = real(runner, batch, *arguments, **keywords)
        if batch.return_logprob:
            _add_logprobs(batch, result.logits_output)
        return result

    stations = (
        Hook(_run_batch, hooks.FORWARD),
        Hook(_donate, hooks.DONATE),
        Hook(_forward, (f"{_RUNNER}._forward_raw",)),
    )


@functools.cache
def _timeouts_of_the_environment() -> dict[str, float]:
    """Read before any scenario has set its own."""
    envs = source.find("environ:envs")
    return {where: getattr(envs, name).get() for where, name in TIMEOUT_VARIABLES.items()}


def _next_position(request: Any) -> int:
    return int(
        request.prefix_len if hasattr(request, "prefix_len") else len(request.prefix_indices)
    )


def _add_logprobs(batch: Any, output: Any) -> None:
    """The stand-in is sure of every token. SGLang checks that there is one value for each."""
    zeros = functools.partial(torch.zeros, device=batch.input_ids.device)
    rows = len(batch.seq_lens)
    if batch.forward_mode.is_target_verify():
        output.next_token_logprobs = zeros(rows, len(batch.input_ids) // rows)
        return
    if not batch.is_prefill_only:
        output.next_token_logprobs = zeros(rows)
    if batch.forward_mode.is_extend():
        count = sum(batch.extend_seq_lens_cpu) - sum(batch.extend_logprob_start_lens_cpu)
        output.input_token_logprobs = zeros(count) if count > 0 else None


FEATURE = Clients

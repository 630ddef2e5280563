"""The clients' options as a feature: the timeouts' variables, and logprobs from the stand-in."""

import functools
from typing import Any

import torch

from slotsim.backend.sglang import source
from slotsim.backend.sglang.excuses import TIMEOUT_VARIABLES
from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.machine import nothing
from slotsim.backend.sglang.source import Function, Hook
from slotsim.backend.sglang.stations import hooks
from slotsim.backend.sglang.stations.stepper import Stepper
from slotsim.invariants.situations import OF_CLIENTS, at_prefill
from slotsim.scenarios.settings import Sim

_RUNNER = "model_executor.model_runner:ModelRunner"


class Clients(Feature):
    situations = frozenset(OF_CLIENTS)

    @staticmethod
    def install() -> None:
        """These would look a token up in logits, which the stand-in does not have."""
        source.replace(f"{_RUNNER}.compute_logprobs_only", nothing)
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

    def _run_batch(
        self, real: Function, scheduler: Any, batch: Any, *arguments: Any, **keywords: Any
    ) -> Any:
        sent = self.stepper.frontend.sent
        for request in batch.reqs if batch.forward_mode.is_extend() else ():
            self.stepper.reached.update(at_prefill(sent[request.rid].event))
        return real(scheduler, batch, *arguments, **keywords)

    def _forward(
        self, real: Function, runner: Any, batch: Any, *arguments: Any, **keywords: Any
    ) -> Any:
        result = real(runner, batch, *arguments, **keywords)
        if batch.return_logprob:
            _add_logprobs(batch, result.logits_output)
        return result

    stations = (Hook(_run_batch, hooks.FORWARD), Hook(_forward, (f"{_RUNNER}._forward_raw",)))


@functools.cache
def _timeouts_of_the_environment() -> dict[str, float]:
    """Read before any scenario has set its own."""
    envs = source.find("environ:envs")
    return {where: getattr(envs, name).get() for where, name in TIMEOUT_VARIABLES.items()}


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

"""EAGLE and NEXTN through SGLang's own worker, over a stand-in draft model.

Its draft, verify and draft extend stay SGLang's, with every choice of a slot, a position, a token
and a hidden state, and the move of an accepted branch's KV.
"""

from types import SimpleNamespace
from typing import Any

import torch

from slotsim.backend.sglang import features, source
from slotsim.backend.sglang.features.speculation import ALGORITHM, kernels
from slotsim.backend.sglang.features.speculation.draft import DraftAttention, hidden_states
from slotsim.backend.sglang.features.speculation.verify import accept
from slotsim.backend.sglang.machine import nothing
from slotsim.backend.sglang.model.configs import model_folder
from slotsim.backend.sglang.model.runner import StandInModel
from slotsim.backend.sglang.source import Function
from slotsim.scenarios.settings import Config, Sim

_WORKER = "speculative.eagle_worker_v2:EagleDraftWorker"
_RUNNER = "model_executor.model_runner:ModelRunner"
_HEADS = {"mamba": "Qwen3NextForCausalLMMTP", "mla": "DeepseekV3ForCausalLMNextN"}
"""The models that bring a draft head of their own, and SGLang's name for that."""


def draft_folder(sim: Sim, config: Config) -> str:
    """A model with no head of its own gets one layer of Llama, as published EAGLE drafts are."""
    has_head = sim.model in _HEADS and config[ALGORITHM] != "EAGLE3"
    return model_folder(features.models()[sim.model if has_head else "full"], sim, config)


def install() -> None:
    kernels.install()
    source.find("models.registry:ModelRegistry").models.update(
        dict.fromkeys(_HEADS.values(), StandInModel)
    )
    source.wrap(f"{_RUNNER}.load_model", around=_load_model)
    source.wrap(f"{_RUNNER}.init_attention_backends", around=_init_attention)
    source.wrap(f"{_RUNNER}._forward_raw", around=_forward)
    for place, stand_in in {
        f"{_WORKER}.init_lm_head": nothing,
        f"{_WORKER}.init_attention_backend": _share_attention,
        "speculative.eagle_worker_common:eagle_sample": _sample,
        "managers.overlap_utils:gather_spec_extras": _gather,
    }.items():
        source.replace(place, stand_in)
    # Older releases overlap a draft only on a GPU, and so take their tensors to have streams.
    torch.Tensor.record_stream = nothing  # type: ignore[method-assign]
    # SGLang's own way to move KV without a kernel.
    source.find("environ:envs").SGLANG_NATIVE_MOVE_KV_CACHE.set(True)


def _load_model(real: Function, runner: Any) -> None:
    """Unified memory finds a draft's layers by its attention modules."""
    real(runner)
    if runner.is_draft_worker:
        attention = source.find("layers.radix_attention:RadixAttention")
        runner.model.attention = attention(1, runner.model_config.head_dim, 1.0, 1, layer_id=0)


def _init_attention(real: Function, runner: Any) -> None:
    if not runner.is_draft_worker:
        real(runner)
        return
    runner.attn_backend = DraftAttention(runner)
    runner.prefill_attention_backend_str = runner.decode_attention_backend_str = "torch_native"


def _share_attention(worker: Any) -> None:
    attention = worker.draft_runner.attn_backend
    worker.draft_extend_attn_backend = attention
    worker.draft_attn_backend = SimpleNamespace(
        attn_backends=[attention] * worker.speculative_num_steps,
        init_forward_metadata=nothing,
        needs_cpu_seq_lens=True,
    )


def _forward(real: Function, runner: Any, batch: Any, *arguments: Any, **keywords: Any) -> Any:
    if runner.is_draft_worker:
        output = source.module("layers.logits_processor").LogitsProcessorOutput
        logits, hidden = runner.attn_backend.forward(batch)
        return source.module("model_executor.model_runner").ModelRunnerOutput(
            logits_output=output(logits, hidden_states=hidden), can_run_graph=False
        )
    result = real(runner, batch, *arguments, **keywords)
    if runner.spec_algorithm.is_eagle():
        result.logits_output.hidden_states = hidden_states(
            runner, runner.attn_backend.newest_hashes
        )
    return result


def _sample(drafts: Any, _: object, output: Any, *__: object, **___: object) -> Any:
    return accept(output, drafts.spec_steps)


def _gather(rows: torch.Tensor, *buffers: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
    return tuple(None if buffer is None else buffer[rows] for buffer in buffers)

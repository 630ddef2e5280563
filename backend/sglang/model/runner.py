"""Put the stand-in where SGLang's model runner loads, warms up, runs and samples a model."""

import functools
import sys
from collections.abc import Collection, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from slotsim.backend.sglang import source
from slotsim.backend.sglang.machine import nothing
from slotsim.backend.sglang.model.configs import ModelKind
from slotsim.backend.sglang.model.forward import StandInAttention
from slotsim.backend.sglang.model.layers import Layer

_RUNNER = "model_executor.model_runner"


class StandInModel(torch.nn.Module):
    """It has no weights, and is never called."""

    def __init__(self, config: Any, models: Collection[ModelKind]) -> None:
        super().__init__()
        self.config = config
        for kind in models:
            if config.architectures == [kind.architecture]:
                kind.equip(self)

    def forward(self, *_: object, **__: object) -> None:
        raise source.unknown_layout("it calls the model other than through _forward_raw")


def replace_registry(models: Collection[ModelKind]) -> None:
    """Call before the scheduler is imported: the real registry imports every model there is."""
    classes = {kind.architecture: StandInModel for kind in models}
    registry: Any = ModuleType("sglang.srt.models.registry")
    registry.ModelRegistry = SimpleNamespace(
        models=classes,
        get_supported_archs=classes.keys,
        is_arch_supported=classes.__contains__,
        resolve_model_cls=lambda name: (StandInModel, name if isinstance(name, str) else name[0]),
    )
    sys.modules[registry.__name__] = registry


def install(models: Collection[ModelKind], layers: Sequence[type[Layer]]) -> None:
    loader = source.find("model_loader.loader:DummyModelLoader")
    loader.__init__ = source.find("model_loader.loader:BaseModelLoader").__init__
    source.replace(
        "model_loader.loader:DummyModelLoader.load_model",
        lambda _, *, model_config, **__: StandInModel(model_config.hf_config, models),
        required=True,
    )
    for name, stand_in in {
        "init_attention_backends": functools.partialmethod(_init_attention, layers),
        "init_cuda_graphs": _init_without_graphs,
        "_forward_raw": _forward,
        "sample": _sample,
    }.items():
        source.replace(f"{_RUNNER}:ModelRunner.{name}", stand_in, required=True)
    source.replace(f"{_RUNNER}:ModelRunner.prewarm_sampling", nothing)
    # On a GPU, SGLang would compile a C++ kernel for these positions, which only a model reads.
    source.replace("model_executor.forward_batch_info:clamp_position", lambda lengths: lengths - 1)


def _init_attention(runner: Any, layers: Sequence[type[Layer]]) -> None:
    runner.attn_backend = StandInAttention(runner, layers)
    runner.prefill_attention_backend_str = runner.decode_attention_backend_str = "torch_native"


def _init_without_graphs(runner: Any, *_: object, **__: object) -> None:
    runner.eager_runner = runner.prefill_cuda_graph_runner = runner.decode_cuda_graph_runner = None
    runner.graph_memory_usage, runner.graph_time_usage = {}, {}


def _forward(runner: Any, batch: Any, *_: object, **__: object) -> Any:
    # Real logits would be a million wide. These are one wide, and hold the token itself.
    logits = runner.attn_backend.forward(batch).unsqueeze(1)
    output = source.module("layers.logits_processor").LogitsProcessorOutput(logits)
    return source.module(_RUNNER).ModelRunnerOutput(logits_output=output, can_run_graph=False)


def _sample(runner: Any, output: Any, *_: object, **__: object) -> Any:
    return output.next_token_logits[:, 0]

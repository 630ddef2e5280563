"""The window as a feature: its model, layer, pool and situations."""

from typing import Any, ClassVar

from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.features.window.layer import WindowLayer
from slotsim.backend.sglang.features.window.pool import WindowPool
from slotsim.backend.sglang.model.configs import ModelKind, Widths
from slotsim.backend.sglang.source import Function, Hook
from slotsim.scenarios.settings import Config, Sim

_ALLOCATOR = "mem_cache.allocator.swa:SWATokenToKVPoolAllocator"


def _config(sim: Sim, _: Widths) -> dict[str, Any]:
    return {
        "model_type": "gpt_oss",
        "num_hidden_layers": 2,
        "layer_types": ["sliding_attention", "full_attention"],
        "num_local_experts": 2,
        "num_experts_per_tok": 1,
        "sliding_window": sim.sliding_window,
    }


def _equip(model: Any) -> None:
    # The real model counts the token itself as part of its window.
    model.get_attention_sliding_window_size = lambda: model.config.sliding_window - 1
    model.is_prefill_aware_swa = lambda: hasattr(model.config, "reads_whole_prompt")


def attention_backend(device: str) -> str:
    """Only the name is used, and this architecture refuses torch_native."""
    return "intel_amx" if device == "cpu" else "triton"


class Window(Feature):
    models: ClassVar = {"swa": ModelKind("GptOssForCausalLM", _config, _equip)}
    layers = (WindowLayer,)
    pools = (WindowPool,)
    situations = frozenset({"eviction-swa", "window-freed", "window-remap"})

    @staticmethod
    def keywords(sim: Sim, config: Config, device: str) -> dict[str, Any]:
        return {"attention_backend": attention_backend(device)} if "swa" in sim.pools else {}

    def _free(self, real: Function, *arguments: Any, **keywords: Any) -> Any:
        visits = self.stepper.visits
        allocating = bool(visits) and visits[-1].station in ("prefill", "decode")
        self.stepper.reach({"window-freed": allocating and "results" not in visits[-1].variant})
        return real(*arguments, **keywords)

    def _remap(self, real: Function, *arguments: Any) -> Any:
        self.stepper.reach({"window-remap": self.stepper.inside("donate")})
        return real(*arguments)

    stations = (
        Hook(_free, (f"{_ALLOCATOR}.free_swa",), required=False),
        Hook(_free, (f"{_ALLOCATOR}.free_swa_segment",), required=False),
        Hook(_remap, (f"{_ALLOCATOR}.set_full_to_swa_mapping",), required=False),
    )


FEATURE = Window

"""Have vLLM resolve its arguments as on a GPU, with no device and no weights.

Its own CPU platform would not do, since that turns async scheduling off.
"""

import functools
import importlib.metadata
from typing import Any

import torch
import vllm.platforms
from vllm.platforms.interface import Platform, PlatformEnum

PLAIN, HYBRID = "HollowForCausalLM", "HollowHybridForCausalLM"


class SimulatedPlatform(Platform):  # type: ignore[misc]
    _enum = PlatformEnum.OOT
    device_name, device_type, dispatch_key = "simulated", "cpu", "CPU"

    @classmethod
    def support_hybrid_kv_cache(cls) -> bool:
        return True

    @classmethod
    def check_and_update_config(cls, config: Any) -> None:
        config.parallel_config.worker_cls = "slotsim.backend.vllm.worker.runner.Runner"


class Hollow(torch.nn.Module):
    """It is never built. vLLM only inspects it, to see that it generates text."""

    def __init__(self, vllm_config: Any, prefix: str = "") -> None: ...

    def embed_input_ids(self, input_ids: Any) -> None: ...

    def forward(self, input_ids: Any, positions: Any) -> None: ...

    def compute_logits(self, hidden_states: Any) -> None: ...


class HollowHybrid(Hollow):
    is_hybrid = has_inner_state = True  # With these, vLLM resolves its Mamba settings.


def install() -> None:
    """Call before any other module of vLLM is imported, since each binds the platform's name."""
    vllm.platforms.current_platform = SimulatedPlatform()
    from vllm.engine import arg_utils  # noqa: F401 (first, as in a server: there are cycles)

    # isort: split
    from vllm.config import vllm as configuration
    from vllm.model_executor.models.registry import ModelRegistry
    from vllm.v1.engine import core

    for name, model in ((PLAIN, Hollow), (f"Eagle{PLAIN}", Hollow), (HYBRID, HollowHybrid)):
        ModelRegistry.register_model(name, model)
    # Without Triton, older releases would plan for the first-generation runner throughout.
    configuration.HAS_TRITON = True
    # Some releases scan all installed packages many times for each engine that they build.
    vars(importlib.metadata)["entry_points"] = functools.cache(importlib.metadata.entry_points)
    # These suit a process with one engine. Here they would keep every engine alive.
    core.freeze_gc_heap = core.enable_envs_cache = lambda: None

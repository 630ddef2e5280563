"""MLA as a feature. It brings only models: their ids are in the `kv` and `mamba` pools."""

from typing import Any, ClassVar

from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.model.configs import ModelKind, Widths
from slotsim.scenarios.settings import Sim


def _latent(widths: Widths) -> dict[str, Any]:
    names = ("kv_lora_rank", "qk_rope_head_dim", "qk_nope_head_dim", "v_head_dim")
    return {**dict.fromkeys(names, widths.head), "q_lora_rank": None}


def _deepseek(_: Sim, widths: Widths) -> dict[str, Any]:
    return {"model_type": "deepseek_v3", "num_hidden_layers": 1, **_latent(widths)}


def _kimi(_: Sim, widths: Widths) -> dict[str, Any]:
    linear = {
        "kda_layers": [1],
        "full_attn_layers": [2],
        # A rank's temporal state has 2 x 4 x 4 numbers: one for each bit of a hash.
        "num_heads": 2 * widths.ranks,
        "head_dim": 4,
        "short_conv_kernel_size": 2,
    }
    return {
        "model_type": "kimi_linear",
        "num_hidden_layers": 2,
        "linear_attn_config": linear,
        **_latent(widths),
    }


class Latent(Feature):
    models: ClassVar = {
        "mla": ModelKind("DeepseekV3ForCausalLM", _deepseek),
        "mla+mamba": ModelKind("KimiLinearForCausalLM", _kimi),
    }


FEATURE = Latent

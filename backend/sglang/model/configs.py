"""The smallest real architectures for which SGLang builds each kind of pool."""

import functools
import json
import tempfile
from pathlib import Path
from typing import Any

from slotsim.scenarios.settings import Model
from slotsim.tokens import TOKEN_LIMIT

ARCHITECTURES = {
    "mamba": "Qwen3NextForCausalLM",
    "swa": "GptOssForCausalLM",
    "full": "LlamaForCausalLM",
}

_COMMON = {
    "vocab_size": TOKEN_LIMIT,
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 8,
    "max_position_embeddings": 2**31,
    "rms_norm_eps": 1e-6,
    "torch_dtype": "bfloat16",
    "hidden_act": "silu",
    "bos_token_id": 1,
    "eos_token_id": 2,
}

_SPECIFIC: dict[str, dict[str, Any]] = {
    "mamba": {
        "model_type": "qwen3_next",
        "num_hidden_layers": 2,
        "full_attention_interval": 2,
        "linear_conv_kernel_dim": 2,
        # The temporal state has 8 x 4 numbers: one for each bit of a hash.
        "linear_key_head_dim": 4,
        "linear_value_head_dim": 8,
        "linear_num_key_heads": 1,
        "linear_num_value_heads": 1,
        "num_experts": 2,
        "num_experts_per_tok": 1,
        "moe_intermediate_size": 8,
        "shared_expert_intermediate_size": 8,
    },
    "swa": {
        "model_type": "gpt_oss",
        "num_hidden_layers": 2,
        "layer_types": ["sliding_attention", "full_attention"],
        "num_local_experts": 2,
        "num_experts_per_tok": 1,
    },
    "full": {"model_type": "llama", "num_hidden_layers": 1},
}


@functools.cache
def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Made at the first build, so that each forked worker has its own."""
    return tempfile.TemporaryDirectory(prefix="slotsim-sglang-", ignore_cleanup_errors=True)


@functools.cache
def model_folder(model: Model, sliding_window: int) -> str:
    config = {**_COMMON, **_SPECIFIC[model], "architectures": [ARCHITECTURES[model]]}
    if model == "swa":
        config["sliding_window"] = sliding_window
    folder = Path(scratch_folder().name, f"{model}-{sliding_window}")
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)

"""Tiny models of real architectures. Their weights are drawn as the server boots."""

from typing import Any, NamedTuple

from slotsim.scenarios.settings import Model, Sim

END_TOKEN = 2


class Kind(NamedTuple):
    module: str
    """Under `sglang.srt.models`."""
    config: dict[str, Any]


KINDS: dict[Model, Kind] = {
    "full": Kind("llama", {"architectures": ["LlamaForCausalLM"], "model_type": "llama"}),
    "swa": Kind(
        "gpt_oss",
        {
            "architectures": ["GptOssForCausalLM"],
            "model_type": "gpt_oss",
            "layer_types": ["sliding_attention", "full_attention"],
            "num_local_experts": 2,
            "num_experts_per_tok": 1,
        },
    ),
    "mamba": Kind(
        "qwen3_next",
        {
            "architectures": ["Qwen3NextForCausalLM"],
            "model_type": "qwen3_next",
            "layer_types": ["linear_attention", "full_attention"],
            "full_attention_interval": 2,
            "linear_conv_kernel_dim": 4,
            **dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), 32),
            **dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads"), 1),
            **dict.fromkeys(("moe_intermediate_size", "shared_expert_intermediate_size"), 32),
            "num_experts": 2,
            "num_experts_per_tok": 1,
        },
    ),
}


def config_of(sim: Sim, context_length: int) -> dict[str, Any]:
    window = {"sliding_window": sim.sliding_window} if "swa" in sim.pools else {}
    return {
        "vocab_size": 2048,
        "num_hidden_layers": 2,
        "hidden_size": 64,
        "intermediate_size": 64,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "head_dim": 32,
        "max_position_embeddings": context_length,
        "tie_word_embeddings": False,
        "dtype": "float32",
        "bos_token_id": 1,
        "eos_token_id": END_TOKEN,
        **KINDS[sim.model].config,
        **window,
    }

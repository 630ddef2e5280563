"""The kind of model comes from its config.json, else from its name, and is never guessed."""

import json

import pytest

from slotsim import SlotsimError
from slotsim.scenarios.logs.models import from_name
from slotsim.sim.like.server import read_server

NAMES = {
    "mamba": "Qwen/Qwen3-Next-80B-A3B-Instruct Qwen/Qwen3.5-397B-A17B Qwen/Qwen3-Coder-Next "
    "nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16 tiiuae/Falcon-H1-7B LiquidAI/LFM2-1.2B "
    "/hub/models--Qwen--Qwen3.5-27B/snapshots/0123abcd",
    "swa": "openai/gpt-oss-120b /m/gemma-3-27b-it/checkpoint-500/ meta-llama/Llama-4-Scout-17B-16E",
    "mla": "deepseek-ai/DeepSeek-V3.2 deepseek-ai/DeepSeek-R1 moonshotai/Kimi-K2-Instruct "
    "zai-org/GLM-5-FP8",
    "mla+mamba": "moonshotai/Kimi-Linear-48B-A3B-Instruct",
    "swa+mamba": "C:\\models\\Inkling",
    "full": "Qwen/Qwen3-8B /data/qwen3_8b Qwen/Qwen3-0.6B Qwen/Qwen2.5-7B zai-org/GLM-4.5 "
    "deepseek-ai/DeepSeek-R1-Distill-Qwen-32B meta-llama/Llama-3.1-8B-Instruct",
    None: "/opt/mamba/prod /models/prod acme/support-bot-v7 deepseek-ai/Janus "
    "meta-llama/Next-9 Qwen/Qwen7-1T",
}
WINDOWS = {"sliding_window": 128, "layer_types": ["sliding_attention", "full_attention"]}


@pytest.mark.parametrize(
    ("name", "kind"), [(name, kind) for kind, names in NAMES.items() for name in names.split()]
)
def test_a_name_tells_the_kind_or_nothing(name, kind):
    assert (from_name(name) or [None])[0] == kind


def served(tmp_path, arguments, **forced):
    (tmp_path / "launch.sh").write_text(arguments)
    return read_server([str(tmp_path / "launch.sh")], forced).served


@pytest.mark.parametrize(
    ("config", "kind"),
    [
        ({"architectures": ["Qwen3NextForCausalLM"]}, "mamba"),
        ({"text_config": {"layer_types": ["linear_attention", "full_attention"]}}, "mamba"),
        ({"model_type": "acme", "hybrid_override_pattern": "M-M*"}, "mamba"),
        ({"model_type": "acme", **WINDOWS}, "swa"),
        ({"model_type": "acme", "kv_lora_rank": 512}, "mla"),
        ({"kv_lora_rank": 512, "linear_attn_config": {"kda_layers": [1]}}, "mla+mamba"),
        ({"architectures": ["InklingForConditionalGeneration"], **WINDOWS}, "swa+mamba"),
        ({"model_type": "mistral", "sliding_window": 4096}, "full"),
        ({"layer_types": ["attention"], "mamba_d_state": 128}, "full"),
        ({"model_type": "acme", "num_hidden_layers": 2}, "full"),
    ],
)
def test_a_local_config_wins_over_the_name(tmp_path, config, kind):
    (tmp_path / "gpt-oss").mkdir()
    (tmp_path / "gpt-oss/config.json").write_text(json.dumps(config), encoding="utf-8-sig")
    found = served(tmp_path, "sglang serve --model-path ./gpt-oss")
    assert (found.kind, found.source) == (kind, "its config.json")


@pytest.mark.parametrize(
    "command",
    [
        "sglang serve openai/gpt-oss-20b",
        "sglang serve openai/gpt-oss-20b --tp 2",
        'M=openai/gpt-oss-20b\nsglang serve "$M" --tp 2',
        "sglang serve --model-path $MODELS/gpt-oss-20b",
        "sglang serve --model-path /model --served-model-name gpt-oss",
        "import sglang as sgl\nsgl.Engine(model_path='openai/gpt-oss-20b', tp_size=2)",
    ],
)
def test_the_name_is_found_wherever_a_command_has_it(tmp_path, command):
    assert served(tmp_path, command).kind == "swa"


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("sglang serve --model-path /models/prod --tp 2", "prod is no folder.*--set model="),
        ("sglang serve --model-path $(touch made) --tp 2", "--set model="),
        ("sglang serve --max-mamba-cache-size 64", "names no model.*suggest mamba"),
        ("sglang serve --model-path broken", "config.json is not JSON"),
        ("echo hello", "no command that launches SGLang"),
        ("", "is empty"),
    ],
)
def test_what_does_not_tell_is_refused(tmp_path, monkeypatch, command, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/config.json").write_text("{")
    with pytest.raises(SlotsimError, match=words):
        served(tmp_path, command)
    assert not (tmp_path / "made").exists()


def test_set_wins_and_a_log_s_pools_win_over_a_name(tmp_path):
    assert served(tmp_path, "sglang serve --model-path /prod --tp 2", model="mla").kind == "mla"
    log = "sglang serve Qwen/Qwen3-8B\nMamba Cache is allocated. max_mamba_cache_size: 90\n"
    assert served(tmp_path, log)[:2] == ("mamba", "the pools in the log")

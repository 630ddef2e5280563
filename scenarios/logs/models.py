"""Tell a model's kind from its config.json, or else from its name. Nothing is downloaded."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from slotsim.errors import SlotsimError
from slotsim.files import read_text
from slotsim.scenarios.settings import Model

_FAMILIES: tuple[tuple[Model, str], ...] = (
    ("full", r"distill-(qwen2?|llama)-|r1-0528-qwen3"),
    ("swa+mamba", r"inkling"),
    ("mla+mamba", r"kimi-?(linear|k3)|glm-?5-?next|\b[lr]ing-(2\.5|3)|bailingmoev(2-5|3)"),
    (
        "mamba",
        r"qwen-?3(-coder)?-?next|qwen-?3[.-][5-8](?![\d.]*b\b)|mamba|falcon-?h1|lfm2|zaya"
        r"|nemotron-?(h\b|hfor|3-)|nemotron-nano-\d+b-v2|jet-?nemotron|granite-4[.\d]*-h-",
    ),
    (
        "swa",
        r"gpt-?oss|gemma-?[234](?!b\b)|llama-?4(?!\d*b\b)|mimo-?v2|step-?3[.p][57]|deepseek-?v4",
    ),
    (
        "mla",
        r"deepseek-?(v[23]|r1|coder-v2|vl2)|kimi-?(k2|vl)|glm-?5|glm-4\.7-flash|glmmoedsa"
        r"|longcat-?flash|minicpm3|mistral-?large-?3|moonlight",
    ),
    (
        "full",
        r"llama-?([23]|for|\d+b)|qwen-?[123]|qwq|mi[sx]tral|glm-?4|\bphi-?[234]|minimax-?m2"
        r"|internlm|\byi-",
    ),
)
"""The first that fits a name wins. A family that is not here is asked about, and never guessed."""
_VERSION = re.compile(
    r"|snapshots|main|latest|final|merged|hf|weights|[0-9a-f]{7,64}|[bn]?v?fp?\d+"
    r"|(checkpoints?|ckpt|(global_)?step|iter|epoch|v)?[-_]?[\d.]*"
)
_INNER = ("text_config", "llm_config", "language_config")
_OF_STATES = re.compile(r"^(mamba|linear_(attn|conv|key)|hybrid_override|conv_L_cache|ssm_)")
_STATE_LAYERS = {"linear_attention", "mamba", "conv", "hybrid"}
_LIMIT_BYTES = 16 << 20


class Served(NamedTuple):
    kind: Model
    source: str
    """How that is known, in words."""
    family: str
    """The name or the architectures, in lower case and with dashes, for an engine's own rules."""


def from_config(path: str, folders: Sequence[Path]) -> Served | None:
    """None unless the model is a folder on this machine. A relative one is tried in `folders`."""
    files = (folder / os.path.expanduser(path) / "config.json" for folder in folders)  # noqa: PTH111
    file = next(filter(os.path.isfile, files), None) if path else None
    if file is None:
        return None
    try:
        config = json.loads(read_text(file, limit_bytes=_LIMIT_BYTES))
    except (ValueError, RecursionError) as error:
        raise SlotsimError(
            f"{file} is not JSON: {error}. Mend it, or say what the model is with --set model=KIND."
        ) from None
    if not isinstance(config, dict):
        return None
    for inner in [config[key] for key in _INNER if isinstance(config.get(key), dict)]:
        config = config | inner
    family = _plain(f"{config.get('architectures') or ''} {config.get('model_type') or ''}")
    kind = _by_layers(config, _by_family(family))
    return kind and Served(kind, "its config.json", family)


def from_name(path: str) -> Served | None:
    """By the last part of a path that is no snapshot or checkpoint. Those above it say nothing."""
    parts = reversed(re.split(r"[/\\]", path))
    name = next((part for part in parts if not _VERSION.fullmatch(part.lower())), "")
    kind = _by_family(_plain(name))
    return kind and Served(kind, f"its name, {name[:80]}", _plain(name))


def _plain(name: str) -> str:
    return name.lower().replace("_", "-")[:400]


def _by_family(name: str) -> Model | None:
    return next((kind for kind, pattern in _FAMILIES if re.search(pattern, name)), None)


def _by_layers(config: Mapping[str, Any], usual: Model | None) -> Model | None:
    """A list of layers has the last word. Without one, the family fills in what no key shows."""
    listed = config.get("layer_types")
    layers = set(map(str, listed)) if isinstance(listed, list) else set()
    parts = set(usual.split("+") if usual and (not layers or "+" in usual) else ())
    has_state_keys = any(_OF_STATES.match(key) and value for key, value in config.items())
    if layers & _STATE_LAYERS or (has_state_keys and not layers):
        parts.add("mamba")
    has_window = "sliding_attention" in layers and config.get("sliding_window")
    if has_window or "chunked_attention" in layers or config.get("is_hybrid_swa"):
        parts.add("swa")
    if config.get("kv_lora_rank") or usual == "mla":
        parts.add("mla")
    kinds: tuple[Model, ...] = ("swa+mamba", "mla+mamba", "mamba", "swa", "mla")
    is_a_model = usual or layers or "num_hidden_layers" in config
    plain: Model | None = "full" if is_a_model else None
    return next((kind for kind in kinds if parts >= set(kind.split("+"))), plain)

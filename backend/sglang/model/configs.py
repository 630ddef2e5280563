"""The smallest real architectures for which SGLang builds each kind of pool."""

import functools
import json
import math
import tempfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from slotsim.scenarios.settings import Config, Sim
from slotsim.tokens import TOKEN_LIMIT

_COMMON = {
    "vocab_size": TOKEN_LIMIT,
    "intermediate_size": 16,
    "num_key_value_heads": 1,
    "max_position_embeddings": 2**31,
    "rms_norm_eps": 1e-6,
    "torch_dtype": "bfloat16",
    "hidden_act": "silu",
    "bos_token_id": 1,
    "eos_token_id": 2,
}


class Widths(Struct, frozen=True):
    """What grows with the ranks, so that the first rank's tensors still have room for a hash."""

    ranks: int
    head: int


class ModelKind(Struct, frozen=True):
    architecture: str
    config: Callable[[Sim, Widths], Mapping[str, Any]]
    """What its config.json has besides the common keys."""
    equip: Callable[[Any], None] = lambda _: None
    """Gives the stand-in model whatever else SGLang asks of the real one."""


PLAIN = {
    "full": ModelKind(
        "LlamaForCausalLM", lambda *_: {"model_type": "llama", "num_hidden_layers": 1}
    )
}


@functools.cache
def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Made at the first build, so that each forked worker has its own."""
    return tempfile.TemporaryDirectory(prefix="slotsim-sglang-", ignore_cleanup_errors=True)


def model_folder(kind: ModelKind, sim: Sim, config: Config | None = None) -> str:
    tp_size, dcp_size = (int((config or {}).get(key, 1)) for key in ("tp_size", "dcp_size"))
    widths = Widths(ranks=tp_size, head=max(8, 2 * dcp_size))
    heads = {
        "num_attention_heads": 2 * tp_size,
        "head_dim": widths.head,
        "hidden_size": math.lcm(16, 2 * tp_size),  # Llama's must divide among its heads.
    }
    own = {**kind.config(sim, widths), "architectures": [kind.architecture]}
    return _folder_with(json.dumps(_COMMON | heads | own))


@functools.cache
def _folder_with(config: str) -> str:
    folder = Path(scratch_folder().name, f"model-{zlib.crc32(config.encode()):08x}")
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(config)
    return str(folder)

"""A server's arguments as a scenario's settings, and why `--like` leaves an argument out."""

import re
from collections.abc import Iterable

from slotsim.backend.vllm.settings import (
    ASYNC,
    BATCH,
    BLOCK,
    BLOCKS,
    CACHING,
    DRAFTS,
    HOST_BLOCKS,
    LENGTH,
    MATCH_UNIT,
    METHOD,
    OF_CONNECTOR,
    REQUESTS,
    RETENTION,
)
from slotsim.backend.vllm.translation import USUAL_BLOCK_TOKENS, blocks_for
from slotsim.scenarios.logs.dialect import Launched, Sizes
from slotsim.scenarios.logs.models import Served
from slotsim.scenarios.logs.reading import Boot
from slotsim.scenarios.settings import Config, Connector, Model, Sim, pools_of

MODEL_WORDS = ("model", "served_model_name")
CONNECTOR = "kv_connector"
CHUNK_TOKENS = "offload_block_size"
"""The `block_size` of the offloading connector."""
POOL_TOKENS = "kv_cache_tokens"
"""No argument: what vLLM says that its pool holds."""

SIZES = Sizes(
    small_enough={
        BLOCK: 32,
        BLOCKS: 256,
        LENGTH: 1024,
        BATCH: 256,
        REQUESTS: 8,
        HOST_BLOCKS: 1024,
        RETENTION: 96,
        "long_prefill_token_threshold": 96,
        "max_num_scheduled_tokens": 256,
        "max_num_active_seqs": 8,
        MATCH_UNIT: 8,
        DRAFTS: 8,
    },
    follows={
        **dict.fromkeys((LENGTH, BATCH, RETENTION, MATCH_UNIT), (BLOCK,)),
        BLOCKS: (BLOCK, LENGTH),
        HOST_BLOCKS: (BLOCK, LENGTH, BLOCKS),
    },
    stand_ins={MATCH_UNIT: 2},
    always_large=(BLOCKS, LENGTH, BATCH, REQUESTS, HOST_BLOCKS),
    lengths=(BLOCK, BATCH, LENGTH),
    crowds=(REQUESTS,),
)

_CONNECTORS: dict[str, Connector] = {
    "OffloadingConnector": "offloading",
    "SimpleCPUOffloadConnector": "simple",
}
_SIMPLE = "VLLM_USE_SIMPLE_KV_OFFLOAD"
_VARIABLE = re.compile(
    r"""(?<![\w${])(VLLM_[A-Z0-9_]{1,64})["']?(?:=|: |\n(?:- )?value:| (?=\d)) *["']?(\w{0,5})"""
)
_METHODS = ("ngram", "ngram_gpu", "eagle", "eagle3", "mtp")
_OF_STATES = re.compile(rf"mamba|{MATCH_UNIT}")
_REASONS = {
    r"^kv_transfer_config.*bytes": "the pools are scaled down, so no memory is measured",
    rf"^{CONNECTOR}$|^kv_(transfer|offloading)": (
        "slotsim runs only the two offloading connectors, over host memory"
    ),
    r"^(pipeline|data|tensor|(decode|prefill)_context)_parallel|expert|eplb|^nnodes|node_rank|ray"
    r"|executor|^master_|api_server_count": "only one rank of one scheduler runs",
    r"^spec": "it is for the draft model, which is a stand-in",
    r"lora|structured|guided|multimodal|mm_|media": "slotsim sends no adapters, grammars or images",
    r"memory|offload|swap_space": "the pools are scaled down, so no memory is measured",
    r"^VLLM_": "slotsim runs vLLM with none of its variables",
    r"^(host|port|uds)$|_port$|api_key|metrics|log|trace|parser|template|served|tool|ssl|allow"
    r"|generation_config|_details": "it is for the HTTP server or its logs, and moves no slot",
    r"model|tokenizer|quant|dtype|backend|graph|compil|remote_code|kernel|load_format|eager|hf_"
    r"|revision|download|seed|all_reduce": "the model and its kernels are a stand-in, on a CPU",
}


def variables_in(lines: Iterable[str]) -> dict[str, str]:
    """vLLM's variables that the text sets. Only the one that slotsim takes keeps its value."""
    text = "\n".join(re.split(r"(?<!\S)#", line)[0].strip() for line in lines)
    return {name: value * (name == _SIMPLE) for name, value in _VARIABLE.findall(text)}


def connector_of(boot: Boot) -> Connector | None:
    config = boot.config
    if "kv_offloading_size" in config and config.get("kv_offloading_backend", "native") == "native":
        is_simple = boot.variables.get(_SIMPLE, "0") not in ("", "0")
        return _CONNECTORS.get(str(config.get(CONNECTOR)), "simple" if is_simple else "offloading")
    return _CONNECTORS.get(str(config.get(CONNECTOR)))


def settings_of(boot: Boot, model: Model | None) -> Config:
    config = boot.implied | boot.config
    if config.get(LENGTH) == -1:
        del config[LENGTH]  # As long as fits.
    if connector := connector_of(boot):
        config = {key: config[key] for key in config if not key.startswith("kv_offloading")}
        config.pop(CONNECTOR, None)
        config["connector"] = connector
    for key in {key for own in OF_CONNECTOR.values() for key in own}:
        if key not in OF_CONNECTOR.get(connector or "", ()):
            config.pop(key, None)
    if DRAFTS in config or METHOD in config:
        config[METHOD] = _method_for(config)
    block = int(config.get(BLOCK, USUAL_BLOCK_TOKENS))
    if connector == "offloading" and 0 < block <= int(chunk := config.pop(CHUNK_TOKENS, 0)):
        config.setdefault("blocks_per_chunk", int(chunk) // block)
    tokens, length = int(config.pop(POOL_TOKENS, 0)), int(config.get(LENGTH, 0))
    if tokens or (boot.faulty and length > SIZES.small_enough[LENGTH]):
        tokens = max(tokens, length)  # To confirm a fault at this length takes such a pool.
    if tokens and block > 0 and BLOCKS not in config:
        # With states or a window, the tokens that vLLM prints do not tell the count exactly.
        sim = Sim(model=model or "mamba")
        config[BLOCKS] = blocks_for(sim, config | {BLOCK: block}, tokens)
    if model and "mamba" not in pools_of(model):
        return {key: value for key, value in config.items() if not _OF_STATES.search(key)}
    return config


def _method_for(config: Config) -> str:
    """One that slotsim cannot run gives way to one that takes blocks as it does."""
    method = str(config.get(METHOD, "eagle"))
    if method in _METHODS:
        return method
    return "mtp" if method.endswith("mtp") else "ngram" if method == "suffix" else "eagle"


def launched(boot: Boot, served: Served) -> Launched:
    config, notes, drawn = boot.config, [], set[str]()
    used = {POOL_TOKENS, _SIMPLE, *[LENGTH] * (config.get(LENGTH) == -1)}
    if connector_of(boot):
        used |= {CONNECTOR, CHUNK_TOKENS, "kv_offloading_size", "kv_offloading_backend"}
    if DRAFTS in config or METHOD in config:
        method = _method_for(config)
        if method != config.get(METHOD):
            notes.append(f"Its drafts are made as with {METHOD}={method}.")
        drawn.add(DRAFTS)
        if method == "ngram" and ASYNC not in config:
            drawn.add(ASYNC)
            notes.append(f"Releases differ in {ASYNC} with n-gram drafts, so a search draws it.")
    if "mamba" in pools_of(served.kind) and CACHING not in config:
        notes.append(
            "Prefix caching is on, as from vLLM 0.28.0. Earlier releases leave it off for a hybrid "
            f"model: for those, add --set {CACHING}=false."
        )
    if "mamba" in pools_of(served.kind) and BLOCK not in config:
        notes.append("vLLM enlarges a hybrid model's blocks. Here they are small, to fill sooner.")
    return Launched(used=frozenset(used), drawn=frozenset(drawn), notes=tuple(notes))


def why_left_out(key: str) -> str | None:
    return next((why for pattern, why in _REASONS.items() if re.search(pattern, key)), None)

"""What SGLang makes of a launch beyond its arguments, and why `--like` leaves an argument out."""

import re
from collections.abc import Iterable

from slotsim.backend.sglang.dialect import tiers
from slotsim.backend.sglang.features.switches import VARIABLES
from slotsim.scenarios.logs.dialect import Launched
from slotsim.scenarios.logs.models import Served
from slotsim.scenarios.logs.reading import Boot
from slotsim.scenarios.settings import Model, Value

MODEL_WORDS = ("model_path", "served_model_name")
BACKEND_WORDS = ("attention_backend", "decode_attention_backend", "prefill_attention_backend")

_CORE, _SKIP = "SGLANG_UNIFIED_RADIX_TREE_CORE_BACKEND", "SGLANG_OPT_MAMBA_SKIP_DECODE_LOCK"
_TIMEOUTS = {
    "SGLANG_REQ_WAITING_TIMEOUT": "waiting_timeout_ms",
    "SGLANG_REQ_RUNNING_TIMEOUT": "running_timeout_ms",
}
_DEFERS = "SGLANG_DISAGGREGATION_DEFERRED_DECODE_KV_RELEASE"
_WIRE_TIMEOUTS = {
    "SGLANG_DISAGGREGATION_BOOTSTRAP_TIMEOUT": "bootstrap_timeout_ms",
    "SGLANG_DISAGGREGATION_WAITING_TIMEOUT": "transfer_timeout_ms",
    f"{_DEFERS}_TIMEOUT": "release_timeout_ms",
}
_TRANSPORT = "disaggregation_transfer_backend"
_ON = ("1", "true", "yes", "y")
_VARIABLE = re.compile(
    r"""(?<![\w${])(SGLANG_[A-Z0-9_]{1,64})["']?(?:=|: |\n(?:- )?value:) *["']?"""
    r"(?:\$\{\1:?-)?([\w.-]{0,12})"
)
_DOCKERFILE_VARIABLE = re.compile(r"^ENV +(\w+) +(?!=)", re.MULTILINE)
_NGRAM_DRAFTS = 12
_PAGED_BACKENDS = {
    "cutedsl_mla": (64, 32),
    "flashmla": (64,),
    "hpc_ops": (64,),
    "trtllm_mha": (64, 16, 32, 128),
    "trtllm_mla": (64, 32),
}
"""The page sizes that each takes. SGLang changes any other to the first."""
_PAGED_FAMILIES = {r"deepseek-?v4": 256, r"deepseek-?v3\.?2|glmmoedsa|glm-?5": 64}
"""Sparse attention has these pages on CUDA, whatever the command says."""

_REASONS = {
    r"^hicache_(size|host_memory_fraction)$": "the pools are scaled down, so a ratio is used",
    r"^hicache_ratio$": "SGLang ignores it beside hicache_size, and without a host cache",
    r"^hicache_storage_backend_extra|^file_storage": (
        "slotsim's own store runs, and a search draws its threshold and timeout"
    ),
    r"^hicache": "it is for a tier that is off, or for a mode that slotsim cannot check",
    r"lmcache": "of the host caches, slotsim runs only SGLang's own",
    r"^disaggregation_(ib_|bootstrap|transfer)": "the wire is slotsim's own, and opens no socket",
    rf"^({_DEFERS}|{'|'.join(_WIRE_TIMEOUTS)})$": "it is for two servers, or could not be read",
    r"disaggregation|reserved_decode|optimistic_prefill": (
        "it is for another role, or for a part of disaggregation that slotsim cannot check"
    ),
    r"^(dp|pp|ep|attn_cp|moe_dp)_size$|_dp_|^nnodes|node_rank|dist_|load_balance|nccl": (
        "only one rank of one scheduler runs"
    ),
    r"^speculative_algorithm": "its drafts are made as n-gram drafts, with no draft model",
    r"^speculative": "it is for the draft model, which is a stand-in or is switched off",
    r"lora|grammar|multimodal|^mm_": "slotsim sends no adapters, grammars or images",
    r"mem_fraction|offload": "the pools are scaled down, so no memory is measured",
    r"^disable_hybrid_swa": "the model has no window, or --set says which kind it is",
    rf"^({_CORE}|{_SKIP})$": "its value could not be read",
    r"^SGLANG_": "slotsim does not pass a file's variables on; export one for SGLang to see it",
    r"^(host|port)$|_port$|api_key|metrics|^log_|trace|parser|template|served|tool_|ssl|watchdog"
    r"|warmup|cache_report": "it is for the HTTP server or its logs, and moves no slot",
    r"model|token(izer)|quant|dtype|backend|graph|compile|remote_code|kernel|load_format|moe|device"
    r"|revision|download|fusion|all_reduce": "the model and its kernels are a stand-in, on a CPU",
}


def variables_in(lines: Iterable[str]) -> dict[str, str]:
    """SGLang's variables that the text sets. Only those that slotsim takes keep their values."""
    text = "\n".join(re.split(r"(?<!\S)#", line)[0].strip() for line in lines)
    text = _DOCKERFILE_VARIABLE.sub(r"\1=", text)
    taken = (_CORE, _SKIP, _DEFERS, *_TIMEOUTS, *_WIRE_TIMEOUTS)
    return {name: value if name in taken else "" for name, value in _VARIABLE.findall(text)}


def launched(boot: Boot, served: Served) -> Launched:
    kind, variables = served.kind, boot.variables
    values: dict[str, Value] = {}
    notes, used = [], set[str]()
    if "swa" in kind and boot.config.get("disable_hybrid_swa_memory") and served.source != "--set":
        without: Model = "mamba" if "mamba" in kind else "full"
        values["model"] = without
        used.add("disable_hybrid_swa_memory")
        notes.append(f"With disable_hybrid_swa_memory, SGLang pools it as a {without} model.")
    if not boot.all_arguments and (page := _page_size(boot, served)):
        values["page_size"], why = page
        notes.append(f"SGLang takes page_size={page[0]} for {why}.")
    if str(boot.config.get("speculative_algorithm")).upper() == "NGRAM":
        used.add("speculative_algorithm")
        if "speculative_num_draft_tokens" not in boot.config:
            values["speculative_num_draft_tokens"] = _NGRAM_DRAFTS
        notes.append("The drafts are n-gram drafts.")
    if tiers.notes_on(boot.config):
        used.add(tiers.BACKEND)
    if variables.get(_CORE) in ("python", "rust"):
        values["tree_core"] = variables[_CORE]
        used.add(_CORE)
    for key, names in {"skip_decode_lock": (_SKIP,), **VARIABLES}.items():
        if name := next(filter(variables.get, names), None):
            values[key] = variables[name].lower() in _ON
            used.add(name)
    if boot.role:
        used |= {"disaggregation_mode", *["disable_radix_cache"] * (boot.role == "decode")}
        notes += _notes_on_the_wire(boot)
    if boot.role and (defers := variables.get(_DEFERS)):
        values["deferred_release"] = defers.lower() in _ON
        used.add(_DEFERS)
    keys = _TIMEOUTS | (_WIRE_TIMEOUTS if boot.role else {})
    timeouts = {key for key in keys if re.fullmatch(r"[\d.]*[1-9][\d.]*", variables.get(key, ""))}
    notes += [f"For {key}, a search draws short timeouts." for key in sorted(timeouts)]
    drawn = frozenset(keys[key] for key in timeouts)
    return Launched(values=values, used=frozenset(used | timeouts), drawn=drawn, notes=tuple(notes))


def _notes_on_the_wire(boot: Boot) -> list[str]:
    name = str(boot.config.get(_TRANSPORT, "mooncake"))
    if name.startswith("mooncake"):
        return []
    return [f"The {name} transfer code is not run. SGLang's Mooncake code takes its place."]


def _page_size(boot: Boot, served: Served) -> tuple[int, str] | None:
    typed = boot.config.get("page_size")
    for pattern, size in _PAGED_FAMILIES.items():
        if re.search(pattern, served.family):
            return None if typed == size else (size, "this model's sparse attention")
    for backend in (boot.words.get(key, "") for key in BACKEND_WORDS):
        if (sizes := _PAGED_BACKENDS.get(backend)) and typed not in sizes:
            return sizes[0], f"the {backend} attention backend"
    return None


def why_left_out(key: str) -> str | None:
    return next((why for pattern, why in _REASONS.items() if re.search(pattern, key)), None)

"""Which of vLLM's arguments are kept. Two of them hold others, as JSON or as a printed record.

A value is kept only if its name is about scheduling, caches or parallelism and it is a number, a
flag or a named choice, so that no key, path or address can get out.
"""

import re

from slotsim.backend.vllm import settings
from slotsim.backend.vllm.dialect.served import CHUNK_TOKENS, CONNECTOR, MODEL_WORDS
from slotsim.scenarios.logs.arguments import UNSET, Arguments, plain_value

_KEPT = {*settings.ARGUMENTS, *settings.SPECULATION, *settings.CONNECTOR, CONNECTOR}
_KEPT |= {CHUNK_TOKENS, "kv_offloading_size", "kv_offloading_backend"}
_KEPT |= {f"{kind}_parallel_size" for kind in ("tensor", "pipeline", "data", "decode_context")}
_RENAMED = {"model_tag": "model", "max_seq_len": settings.LENGTH}

NESTED = {
    "speculative_config": {
        "method": settings.METHOD,
        "model": "spec_model",
        "num_speculative_tokens": settings.DRAFTS,
        "num_spec_tokens": settings.DRAFTS,
    },
    "kv_transfer_config": {key: key for key in (CONNECTOR, *settings.CONNECTOR)}
    | {"block_size": CHUNK_TOKENS},
}
"""For each of their keys that is kept, at any depth, its name as an argument."""
_ITEM = re.compile(r"""[{(,]\s*\\?["']?([a-z_]{1,40})\\?["']?\s*[:=]\s*\\?["']?([^\s,"'\\{}()]*)""")
_IN_EVERY_RECORD = re.compile(
    r"engine_id|kv_(?:role|rank|ip|port|parallel_size|buffer_\w+|connector_extra_config)"
)


def is_kept(name: str) -> bool:
    return name in _KEPT


def add(arguments: Arguments, name: str, text: str) -> None:
    name = _RENAMED.get(name, name)
    if name in NESTED:
        _add_keys(arguments, name, text)
    elif name == "spec_model" and text.strip("'\"[]") == "ngram":
        arguments.note(settings.METHOD, "ngram", is_kept=True)
    else:
        if name == "served_model_name":
            text = text.strip("[]").partition(",")[0]
        arguments.note(name, text, is_kept=is_kept(name), is_a_word=name in MODEL_WORDS)


def _add_keys(arguments: Arguments, name: str, text: str) -> None:
    items = _ITEM.findall(text)
    if not items and text.lower() not in UNSET:
        arguments.unread[name] = f"{name} is set, but what it holds could not be read."
    for key, value in items:
        inner = NESTED[name].get(key, key)
        if key not in NESTED[name]:
            if value.lower() not in UNSET and not _IN_EVERY_RECORD.fullmatch(key):
                arguments.other_names.append(f"{name}:{key}")
        elif is_kept(inner) and value.lower() not in UNSET and plain_value(inner, value) is None:
            arguments.unread[inner] = f"{key} of {name} was not read: it is no plain value."
        else:
            add(arguments, inner, value)

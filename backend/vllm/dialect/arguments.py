"""Which of vLLM's arguments are kept. Two of them hold others, as JSON or as a printed record.

A value is kept only if its name is about scheduling, caches or parallelism and it is a number, a
flag or a named choice, so that no key, path or address can get out.
"""

import re

from slotsim.backend.vllm import settings
from slotsim.backend.vllm.dialect.served import CONNECTOR, MODEL_WORDS
from slotsim.scenarios.logs.arguments import UNSET, Arguments

_KEPT = {*settings.ARGUMENTS, *settings.SPECULATION, *settings.CONNECTOR, CONNECTOR}
_KEPT |= {"kv_offloading_size", "kv_offloading_backend"}
_KEPT |= {f"{kind}_parallel_size" for kind in ("tensor", "pipeline", "data", "decode_context")}
_RENAMED = {"model_tag": "model", "max_seq_len": settings.LENGTH}

NESTED = {
    "speculative_config": {
        "method": settings.METHOD,
        "num_speculative_tokens": settings.DRAFTS,
        "num_spec_tokens": settings.DRAFTS,
    },
    "kv_transfer_config": {key: key for key in (CONNECTOR, *settings.CONNECTOR)},
}
"""For each of their keys that is kept, at any depth, its name as an argument."""
_ITEM = re.compile(r"""(\w+)\\?["']?\s*[:=]\s*\\?["']?([\w.-]{1,40})(?![\w.-]*[/(])""")


def is_kept(name: str) -> bool:
    return name in _KEPT


def add(arguments: Arguments, name: str, text: str) -> None:
    name = _RENAMED.get(name, name)
    if name not in NESTED:
        if name == "served_model_name":
            text = text.strip("[]").partition(",")[0]
        arguments.note(name, text, is_kept=is_kept(name), is_a_word=name in MODEL_WORDS)
    elif text.lower() not in UNSET:
        items = [(key, value) for key, value in _ITEM.findall(text) if key in NESTED[name]]
        for key, value in items:
            arguments.note(NESTED[name][key], value, is_kept=True)
        if not items:
            arguments.unread[name] = f"{name} is set, but what it holds could not be read."

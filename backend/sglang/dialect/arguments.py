"""Which of the server's arguments are kept.

A value is kept only if its name is about scheduling, caches or parallelism and it is a number, a
flag or a named choice, so that no key, path or address can get out.
The model's path is set apart, for `--like` to tell the model's kind by.
"""

import re

from slotsim.backend.sglang.dialect.served import BACKEND_WORDS, MODEL_WORDS
from slotsim.backend.sglang.settings import TYPES
from slotsim.scenarios.logs.arguments import Arguments
from slotsim.scenarios.safety import could_reach_out

_KEPT = re.compile(
    r"mamba|radix|schedul|prefill|page_size|running|queued|total_tokens|speculative|session"
    r"|priority|mixed_chunk|swa|hicache|hierarchical|retract|evict|reserved_decode"
    r"|disaggregation_(?:mode|decode_|transfer_backend)"
    r"|decode_steps|free_slots|uncached|cache_checkpoint|context_length|unified_memory"
    r"|^(?:tp|dp|pp|ep|dcp)_size$"
)
_SECRET = re.compile(r"key(_|$)|secret|passw|credential|auth|(?<!per)_token$")
_OF_THE_HOST_CACHE = (
    "hicache_host_memory_fraction",
    "hicache_storage_backend",
    "hicache_storage_head_partition",
    "hicache_storage_layer_partition",
    "hicache_storage_prefetch_policy",
    "hicache_storage_prefetch_retry_max_attempts",
    "hicache_storage_prefetch_retry_poll_interval",
)
"""These name no place, though their words could."""
_RENAMED = {
    "mamba_scheduler_strategy": "mamba_radix_cache_strategy",
    "tensor_parallel_size": "tp_size",
}


def add(arguments: Arguments, name: str, text: str) -> None:
    name = _RENAMED.get(name.lower(), name.lower())
    if not name.startswith("_"):
        is_a_word = name in (*MODEL_WORDS, *BACKEND_WORDS)
        arguments.note(name, text, is_kept=is_kept(name), is_a_word=is_a_word)


def is_kept(name: str) -> bool:
    name = _RENAMED.get(name, name)
    is_public = name in TYPES or name in _OF_THE_HOST_CACHE or not _is_private(name)
    return is_public and _KEPT.search(name) is not None


def _is_private(name: str) -> bool:
    return could_reach_out(name) or _SECRET.search(name) is not None

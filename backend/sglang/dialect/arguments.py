"""The server's arguments, as its arguments line prints them, and which of them are kept.

Nothing is evaluated. A value is kept only if its name is about scheduling, caches or parallelism
and it is a number, a flag or a named choice, so that no key, path or address can get out.
The model's path is set apart, for `--like` to tell the model's kind by.
"""

import re
from dataclasses import dataclass, field

from slotsim.backend.sglang.dialect.page import Page
from slotsim.backend.sglang.dialect.served import BACKEND_WORDS, MODEL_WORDS
from slotsim.backend.sglang.settings import TYPES
from slotsim.scenarios.safety import could_reach_out
from slotsim.scenarios.settings import Config, Value

_KEPT = re.compile(
    r"mamba|radix|schedul|prefill|page_size|running|queued|total_tokens|speculative|session"
    r"|priority|mixed_chunk|swa|hicache|hierarchical|retract|evict|disaggregation_mode"
    r"|decode_steps|free_slots|uncached|cache_checkpoint|context_length|unified_memory"
    r"|^(?:tp|dp|pp|ep|dcp)_size$"
)
_SECRET = re.compile(r"key(_|$)|secret|passw|credential|auth|(?<!per)_token$")
_OF_THE_HOST_CACHE = (
    "hicache_host_memory_fraction",
    "hicache_host_memory_mode",
    "hicache_storage_backend",
    "hicache_storage_head_partition",
    "hicache_storage_layer_partition",
    "hicache_storage_prefetch_policy",
    "hicache_storage_prefetch_retry_max_attempts",
    "hicache_storage_prefetch_retry_poll_interval",
)
"""These name no place, though their words could."""
_CHOICE = re.compile(r"(?:strategy|policy|algorithm|mode|backend|dtype|layout)$")
_RENAMED = {
    "mamba_scheduler_strategy": "mamba_radix_cache_strategy",
    "tensor_parallel_size": "tp_size",
}
_UNSET = ("none", "null", "false", "''", '""', "[]", "{}", "'{}'")

_NAME = re.compile(
    r"""\s*(?:\.\.\.\s*,?\s*)?(?:([a-z_]\w{0,120})\s*=|['"]([a-z_]\w{0,120})['"]\s*:)\s*""", re.I
)
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_SCALAR = re.compile(rf"{_STRING}|<[^<>]{{0,200}}>|[\w.+*-]*")
_NESTING = re.compile(rf"{_STRING}|[(\[{{]|[)\]}}]")
_AFTER = re.compile(r"\s*([,)}])")
_NEXT = re.compile(r", (?='\w+': |\w+=)")
_NESTED_CHARACTERS = 8192


@dataclass
class Arguments:
    config: Config = field(default_factory=dict)
    other_names: list[str] = field(default_factory=list)
    whole: bool = False
    is_printed: bool = False
    """They are from the arguments line, and not as somebody typed them."""
    unread: dict[str, str] = field(default_factory=dict)
    """Those that would be kept, but whose values cannot be read, each with a note on why."""
    notes: list[str] = field(default_factory=list)
    words: dict[str, str] = field(default_factory=dict)
    """The model's path and the like, which say what was served. No report has them whole."""
    switched_off: list[str] = field(default_factory=list)
    """Those that are not kept, and were typed as off or none. That need not be the default."""

    def add(self, name: str, text: str) -> None:
        name = _RENAMED.get(name.lower(), name.lower())
        if name.startswith("_"):
            return
        if name in (*MODEL_WORDS, *BACKEND_WORDS) and text.lower() not in _UNSET:
            self.words.setdefault(name, text.strip("'\""))
        value = _value(name, text) if is_kept(name) else None
        if value is not None:
            self.config.setdefault(name, value)
        elif text.lower() not in _UNSET:
            self.other_names.append(name)


def is_kept(name: str) -> bool:
    name = _RENAMED.get(name, name)
    is_public = name in TYPES or name in _OF_THE_HOST_CACHE or not _is_private(name)
    return is_public and _KEPT.search(name) is not None


def is_plain(name: str, text: str) -> bool:
    return _value(name, text) is not None


def parse_arguments(page: Page, position: int) -> tuple[Arguments, int]:
    """Read `a=1, b='x')` or `'a': 1}`, as far as it keeps that form. Also give where it ends."""
    arguments, text, start = Arguments(is_printed=True), page.text, position
    while name := _NAME.match(text, position):
        end = _value_end(text, name.end())
        after = _AFTER.match(text, end)
        if name[1] == "max_total_num_tokens":
            break
        if after is None:
            # Step over an odd value. At the end of a line it is cut short, and a message follows.
            following = _NEXT.search(text, name.end(), page.line_end(name.end() - 1))
            if following is None:
                break
            position = following.end()
            continue
        arguments.add(name[1] or name[2], text[name.end() : end])
        position = after.end()
        if after[1] != ",":
            arguments.whole = "..." not in text[start:position]
            break
    return arguments, position


def _value_end(text: str, start: int) -> int:
    end = scalar.end() if (scalar := _SCALAR.match(text, start)) else start
    if text[end : end + 1] not in ("(", "[", "{"):
        return end
    depth = 0
    for token in _NESTING.finditer(text, end, end + _NESTED_CHARACTERS):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth == 0:
            return token.end()
    return end


def _value(name: str, text: str) -> Value | None:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"-?\d{1,18}", text):
        return int(text)
    if re.fullmatch(r"-?\d{1,18}\.\d{1,18}", text):
        return float(text)
    word = text.strip("'\"")
    if _CHOICE.search(name) and re.fullmatch(r"[\w-]{1,24}", word) and word.lower() not in _UNSET:
        return word
    return None


def _is_private(name: str) -> bool:
    return could_reach_out(name) or _SECRET.search(name) is not None

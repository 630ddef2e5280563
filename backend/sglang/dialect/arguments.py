"""The server's arguments, from its arguments line or from a pasted launch command.

Nothing is evaluated. A value is kept only if its name is about scheduling, caches or parallelism
and it is a number, a flag or a named choice, so that no key, path or address can get out.
"""

import re
from dataclasses import dataclass, field

from slotsim.backend.sglang.dialect.page import Page
from slotsim.backend.sglang.settings import TYPES
from slotsim.scenarios.safety import could_reach_out
from slotsim.scenarios.settings import Config, Value

_KEPT = re.compile(
    r"mamba|radix|schedul|prefill|page_size|running|queued|total_tokens|speculative|session"
    r"|priority|mixed_chunk|swa|hicache|hierarchical|retract|evict|disaggregation_mode"
    r"|decode_steps|free_slots|uncached|cache_checkpoint|context_length"
    r"|^(?:tp|dp|pp|ep|dcp)_size$"
)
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
    "speculative_algo": "speculative_algorithm",
    "tensor_parallel_size": "tp_size",
    "tp": "tp_size",
    "dp": "dp_size",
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
_FLAG = re.compile(
    rf"[\s\\]*--([a-z][\w-]{{0,80}}?)(?=--|[^\w-]|$)(?:[ =]+(?!--)({_STRING}|[^\s\\]+))?"
)
_NESTED_CHARACTERS = 8192


@dataclass
class Arguments:
    config: Config = field(default_factory=dict)
    other_names: list[str] = field(default_factory=list)
    whole: bool = False

    def add(self, name: str, text: str) -> None:
        name = _RENAMED.get(name.lower(), name.lower())
        if name.startswith("_"):
            return
        is_public = name in (*TYPES, *_OF_THE_HOST_CACHE) or not could_reach_out(name)
        value = _value(name, text) if is_public and _KEPT.search(name) else None
        if value is not None:
            self.config.setdefault(name, value)
        elif text.lower() not in _UNSET:
            self.other_names.append(name)


def parse_arguments(page: Page, position: int) -> tuple[Arguments, int]:
    """Read `a=1, b='x')` or `'a': 1}`, as far as it keeps that form. Also give where it ends."""
    arguments, text, start = Arguments(), page.text, position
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


def parse_command(command: str) -> Arguments:
    """Read `--a 1 --b`."""
    arguments, position = Arguments(), 0
    while flag := _FLAG.match(command, position):
        arguments.add(flag[1].replace("-", "_"), flag[2] or "True")
        position = flag.end()
    return arguments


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

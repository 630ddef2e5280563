"""Which SGLang wrote a log. It does not print its version, so this is mostly from its wording."""

import re

_VERSION = r"(\d{1,3}\.\d{1,3}\.\d{1,3}(?:\.post\d{1,2}|rc\d{1,2}|\.dev\d{1,8})?)(?!\.?\d)"
_STATED = (
    re.compile(rf"sglang(?:[ _]version)?(?:==|[-:=/ @]) ?v?{_VERSION}"),
    re.compile(rf"/v?{_VERSION}/(?:python/)?sglang/srt/"),
)
_CLUES = {
    "token_to_kv_pool_allocator memory leak": (None, (0, 5, 17)),
    "kv cache pool leak detected": (None, (0, 5, 17)),
    "scheduler_runtime_checker_mixin.py": (None, (0, 5, 17)),
    "server_args=serverargs(": (None, (0, 5, 18)),
    "mamba_component.py": (None, (0, 5, 19)),
    "streaming_wrapped=": (None, (0, 5, 21)),
    "server_args={": ((0, 5, 19), None),
    "unified_cache/components/mamba.py": ((0, 5, 20), None),
    "statecheckerror": ((1, 0, 0), None),
    "stateslotsexhausted": ((1, 0, 0), None),
}
"""Text, and the first and last releases that can print it."""


class ReleaseClues:
    def __init__(self) -> None:
        self._stated: str | None = None
        self._clues: set[str] = set()

    def add(self, lower: str) -> None:
        self._clues.update(clue for clue in _CLUES if clue in lower)
        for pattern in _STATED:
            if self._stated is None and (match := pattern.search(lower)):
                self._stated = match[1]

    def release(self) -> str | None:
        if self._stated:
            return self._stated
        first = max((low for clue in self._clues if (low := _CLUES[clue][0])), default=None)
        last = min((high for clue in self._clues if (high := _CLUES[clue][1])), default=None)
        if first and last:
            return f"{_dotted(first)} to {_dotted(last)}" if first <= last else None
        if first:
            return f"{_dotted(first)} or later"
        return f"{_dotted(last)} or earlier" if last else None


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))

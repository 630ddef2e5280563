"""The raises and assertions of SGLang's pool code: where that code is, and how each one begins.

`guards.txt` has a line for each message of the published releases: the first and last release that
has it, its pool, and its opening words, with `*` for a value. `tests/logs/published.py` writes it.
"""

import functools
import re
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

_POOL_CODE = re.compile(
    r"(?:^|/)(?:mem_cache/|srt/session/|managers/(?:schedule_|req\.py|cache_controller)"
    r"|scheduler_components/(?:invariant_checker|state_check|batch_result_processor|kv_release_gate"
    r"|prefill_admission|request_retirer)|scheduler_runtime_checker)"
    # People shorten a path to its last part.
    r"|^(?:\.*/)?\w*(?:radix_cache|memory_pool|allocator|_component|schedule_batch|tree_core)\w*\.py"
)


class Guard(NamedTuple):
    words: str
    pool: str | None
    first: str
    last: str


def is_pool_code(path: str) -> bool:
    return _POOL_CODE.search(path) is not None


def pool_at(path: str, function: str) -> str | None:
    """The pool that a place in the pool code is about, if its names tell."""
    names = re.split(r"[\W_]", f"{path.rpartition('/')[2]} {function}".lower())
    return next((pool for pool in ("mamba", "swa") if pool in names), None)


def guard_of(message: str) -> Guard | None:
    """The guard whose message this text begins with, however it was wrapped."""
    squeezed = _squeezed(message)
    found = [guard for parts, guard in _guards() if _begins(squeezed, parts)]
    if not found:
        return None
    # One release may spell out what another puts in as a value.
    first = min((guard.first for guard in found), key=Version)
    return found[0]._replace(first=first, last=max((guard.last for guard in found), key=Version))


def _begins(text: str, parts: list[str]) -> bool:
    if not text.startswith(parts[0]):
        return False
    position = len(parts[0])
    for part in parts[1:]:
        if (found := text.find(part, position, position + 120 + len(part))) < 0:
            return False
        position = found + len(part)
    return True


def _squeezed(text: str) -> str:
    """A `KeyError` puts its message in quotes, and Markdown takes backticks away."""
    return re.sub(r"""[\s'"`?\\]""", "", text.lower())


@functools.cache
def _guards() -> list[tuple[list[str], Guard]]:
    """The longest first, since one may begin as another does."""
    guards = []
    for row in Path(__file__).with_name("guards.txt").read_text().splitlines():
        releases, pool, words = row.split(" ", 2)
        first, last = releases.split("-")
        guard = Guard(words.replace("*", "..."), None if pool == "-" else pool, first, last)
        guards.append((_squeezed(words).split("*"), guard))
    return sorted(guards, key=lambda pair: -sum(map(len, pair[0])))

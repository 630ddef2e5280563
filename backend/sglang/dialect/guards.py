"""The raises and assertions of SGLang's pool code: where that code is, and how each one begins.

`guards.txt` has a line for each message of the published releases: the first and last release that
has it, its pool, and a digest of each fixed part of its opening. A value stands between two parts.
`tests/logs/published.py` writes it.
"""

import functools
import itertools
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

TELLING_CHARACTERS = 24
"""Any program may say what is shorter than this, so it counts only below a pool's frame."""

_VALUE_CHARACTERS = 120
_IGNORED = b" \t\n'\"`?\\"
"""A `KeyError` puts its message in quotes, and Markdown takes backticks away."""
_POOL_CODE = re.compile(
    r"(?:^|/)(?:mem_cache/|srt/session/|managers/(?:schedule_|req\.py|cache_controller)"
    r"|scheduler_components/(?:invariant_checker|state_check|batch_result_processor|kv_release_gate"
    r"|prefill_admission|request_retirer)|scheduler_runtime_checker)"
    # People shorten a path to its last part.
    r"|^(?:\.*/)?(?:\w*(?:radix_cache|memory_pool|allocator|schedule_batch|tree_core)\w*"
    r"|(?:full|swa|mamba|tree)_component)\.py"
)


class Guard(NamedTuple):
    words: str
    """Its opening as the log has it, with `...` for each value."""
    wording: str
    """The same, but equal however it was wrapped or quoted."""
    pool: str | None
    first: Version | None
    last: Version | None
    """The releases that can print it. None is as far as the table goes, or beyond."""


class Digest(NamedTuple):
    length: int
    checksum: int


class Row(NamedTuple):
    first: Version
    last: Version
    pool: str | None
    parts: tuple[Digest, ...]


Spans = list[tuple[int, int]]


def is_pool_code(path: str) -> bool:
    return _POOL_CODE.search(path) is not None


def pool_at(path: str, function: str) -> str | None:
    """The pool that a place in the pool code is about, if its names tell."""
    names = re.split(r"[\W_]", f"{path.rpartition('/')[2]} {function}".lower())
    return next((pool for pool in ("mamba", "swa") if pool in names), None)


def squeezed(text: str) -> bytes:
    return text.encode().lower().translate(None, _IGNORED)


def row_of(releases: str, pool: str, opening: str) -> str:
    """The table's line for an opening that has `*` for each value."""
    parts = filter(None, squeezed(opening).split(b"*"))
    return " ".join([releases, pool, *(f"{len(one)}:{zlib.crc32(one):08x}" for one in parts)])


class Table:
    def __init__(self, text: str) -> None:
        self._rows: dict[int, dict[int, list[Row]]] = defaultdict(dict)
        """By the length and then the checksum of the first part."""
        releases = set()
        for span, pool, *digests in map(str.split, text.splitlines()):
            pairs = (digest.split(":") for digest in digests)
            parts = tuple(Digest(int(length), int(checksum, 16)) for length, checksum in pairs)
            first, last = map(Version, span.split("-"))
            releases |= {first, last}
            row = Row(first, last, None if pool == "-" else pool, parts)
            self._rows[parts[0].length].setdefault(parts[0].checksum, []).append(row)
        self._releases = sorted(releases)

    def matches(self, lines: Sequence[str]) -> Iterator[tuple[Row, Spans]]:
        """Each row that the lines begin with, and where its parts are in their squeezed text."""
        text = squeezed("".join(lines))
        for length, rows in self._rows.items():
            for row in rows.get(zlib.crc32(text[:length]), ()):
                ends = list(itertools.accumulate(len(squeezed(line)) for line in lines))
                if spans := _spans(text, ends, row.parts):
                    yield row, spans

    def guard(self, lines: Sequence[str], *, below_a_frame: bool) -> Guard | None:
        """The guard whose message these lines begin with, however it was wrapped."""
        found = list(self.matches(lines))
        if not found:
            return None
        # One may begin as another does.
        row, spans = max(found, key=lambda pair: _length(pair[0]))
        if _length(row) < TELLING_CHARACTERS and not below_a_frame:
            return None
        text = "".join(lines)
        places = [at for at, character in enumerate(text) if squeezed(character)]
        words = " ... ".join(text[places[start] : places[end - 1] + 1] for start, end in spans)
        # One release may spell out what another puts in as a value.
        first, last = min(one.first for one, _ in found), max(one.last for one, _ in found)
        newest = None if last == self._releases[-1] else last
        return Guard(words, squeezed(words).decode(), row.pool, self._since(first), newest)

    def _since(self, first: Version) -> Version | None:
        """A message may be as old as the first release of a series that the table lacks."""
        if first == self._releases[0]:
            return None
        before = self._releases[self._releases.index(first) - 1]
        is_next = before.release[:2] == first.release[:2]
        return first if is_next else Version(f"{first.major}.{first.minor}.0")


@functools.cache
def table() -> Table:
    return Table(Path(__file__).with_name("guards.txt").read_text())


def _length(row: Row) -> int:
    return sum(part.length for part in row.parts)


def _spans(text: bytes, line_ends: list[int], parts: Sequence[Digest]) -> Spans:
    """A value stays within one line, so that the next message cannot complete this one."""
    spans = [(0, parts[0].length)]
    for length, checksum in parts[1:]:
        start = spans[-1][1]
        line_end = next((end for end in line_ends if end > start), start)
        places = range(start, min(line_end, start + _VALUE_CHARACTERS) + 1)
        at = next((at for at in places if zlib.crc32(text[at : at + length]) == checksum), None)
        if at is None:
            return []
        spans.append((at, at + length))
    return spans

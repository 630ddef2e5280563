"""Decide which blocks of a long log are worth a close reading.

Close reading runs at a few megabytes a second, and nearly all of a long log is batch lines. So a
block is read closely only if it or a neighbour holds a cue. Where cues never stop, as with a
warning on every turn of the loop, the first and last of them are read and the rest are sampled.
"""

import string
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

_LOWER = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())

_EDGE_BLOCKS = 16
"""This many are always read at the start, at the end, and before a fresh cue."""
_FRESH_BLOCKS = 24
"""A cue is fresh in its first blocks."""
_FREE_BLOCKS = 256
_SAMPLE_ONE_IN = 100


@dataclass(slots=True)
class Block:
    data: bytes
    squeezed: bytes
    line: int
    cued: bool
    close: bool = False
    """Whether to read it closely."""


def squeeze(data: bytes) -> bytes:
    """Lower case without white space, so that a phrase is found however it was wrapped."""
    return data.translate(_LOWER, b" \t\r\n\0")


def skimmed(chunks: Iterable[bytes], all_cues: Sequence[bytes]) -> Iterator[Block]:
    """The cues are squeezed."""
    waiting: deque[Block] = deque()
    seen: Counter[bytes] = Counter()
    line, spent, follow, seam = 1, 0, False, b""
    for index, data in enumerate(chunks):
        squeezed = squeeze(data)
        searched = seam + squeezed
        cues = [cue for cue in all_cues if cue in searched]
        seen.update(cues)
        fresh = any(seen[cue] <= _FRESH_BLOCKS for cue in cues)
        wanted = fresh or (bool(cues) and spent < _FREE_BLOCKS + index // _SAMPLE_ONE_IN)
        block = Block(data, squeezed, line, bool(cues), wanted or follow or index < _EDGE_BLOCKS)
        if wanted:
            # What led up to it: the block before, and for a fresh cue the lines with a trail.
            for earlier in waiting:
                if not earlier.close and (earlier is waiting[-1] or (fresh and earlier.cued)):
                    earlier.close, spent = True, spent + 1
        waiting.append(block)
        line += data.count(b"\n")
        spent, follow, seam = spent + block.close, wanted, squeezed[-20:]
        if len(waiting) > _EDGE_BLOCKS:
            yield waiting.popleft()
    for block in waiting:
        block.close = True
        yield block

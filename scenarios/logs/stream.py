"""A log's bytes as blocks of UTF-8, whatever its compression and encoding, in bounded memory."""

import codecs
import gzip
import io
import itertools
from collections.abc import Iterator
from typing import IO, Any

from xopen import xopen

from slotsim.errors import SlotsimError
from slotsim.files import encoding_of

BLOCK_BYTES = 1 << 16

_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive. Unpack it first",
    b"\x89PNG": "a picture. Give the log as text",
    b"\xff\xd8\xff": "a picture. Give the log as text",
    b"%PDF": "a PDF. Give the log as text",
    b"LPKSHHRH": "a binary journal. Pipe it in: journalctl --file FILE | slotsim read -",
}
"""What people attach in place of a log, each with its remedy."""
_HEAD_BYTES = 8


def blocks(file: IO[bytes], name: str, notes: list[str]) -> Iterator[bytes]:
    """Blocks that end at a line's end, or within a line that is longer than a block."""
    held = b""
    for chunk in _as_utf8(_unpacked(file, name, notes), name):
        held += chunk
        if len(held) >= BLOCK_BYTES:
            cut = held.rfind(b"\n") + 1 or held.rfind(b", ") + 1 or len(held)
            yield held[:cut]
            held = held[cut:]
    if held:
        yield held


def _unpacked(file: Any, name: str, notes: list[str]) -> Iterator[bytes]:
    if not file.seekable():  # A pipe may hold only part of the format's mark when xopen looks.
        file = io.BufferedReader(_Whole(file))
    unpacked: Any = xopen(file, "rb", threads=0)
    if isinstance(unpacked, gzip.GzipFile):
        # xopen's faster reader would drop the last lines of a file that is cut short.
        unpacked = gzip.GzipFile(fileobj=file)
    try:
        while chunk := unpacked.read1(BLOCK_BYTES):
            yield chunk
    except EOFError:
        notes.append("The compressed file is cut short. What it holds was read.")
    except Exception as error:  # Each format has errors of its own.
        if unpacked is file:
            raise
        raise SlotsimError(f"cannot unpack {name}: {error}.") from None


class _Whole(io.RawIOBase):
    """A pipe, each read of which waits until its buffer is full."""

    def __init__(self, pipe: Any) -> None:
        self.readinto = pipe.readinto  # type: ignore[method-assign]

    def readable(self) -> bool:
        return True


def _as_utf8(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    head = b""
    while len(head) < _HEAD_BYTES and (chunk := next(chunks, b"")):
        head += chunk
    for mark, what in _NOT_TEXT.items():
        if head.startswith(mark):
            raise SlotsimError(f"{name} is {what}.")
    texts = codecs.iterdecode(itertools.chain([head], chunks), encoding_of(head), "replace")
    return (text.encode() for text in texts)

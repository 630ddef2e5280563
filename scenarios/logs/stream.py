"""A log's bytes as blocks of UTF-8, whatever its compression and encoding, in bounded memory."""

import bz2
import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from slotsim.errors import SlotsimError

BLOCK_BYTES = 1 << 16

_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive. Unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Pipe it in: zstd -dc FILE | slotsim read -",
    b"\x89PNG": "a picture. Give the log as text",
    b"\xff\xd8\xff": "a picture. Give the log as text",
    b"%PDF": "a PDF. Give the log as text",
    b"LPKSHHRH": "a binary journal. Pipe it in: journalctl --file FILE | slotsim read -",
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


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


def _unpacked(file: IO[bytes], name: str, notes: list[str]) -> Iterator[bytes]:
    head = file.read(BLOCK_BYTES)
    unpack = next((opener for mark, opener in _UNPACKERS.items() if head.startswith(mark)), None)
    if unpack is None:
        while head:
            yield head
            head = file.read(BLOCK_BYTES)
        return
    try:
        with unpack(_Rewound(head, file)) as unpacked:
            while chunk := unpacked.read1(BLOCK_BYTES):
                yield chunk
    except EOFError:
        notes.append("The compressed file is cut short. What it holds was read.")
    except (OSError, zlib.error, lzma.LZMAError) as error:
        raise SlotsimError(f"cannot unpack {name}: {error}.") from None


def _as_utf8(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    head = b""
    while len(head) < 64 and (chunk := next(chunks, b"")):
        head += chunk
    for mark, what in _NOT_TEXT.items():
        if head.startswith(mark):
            raise SlotsimError(f"{name} is {what}.")
    encoding = _wide_encoding(head)
    if encoding is None:
        yield head
        yield from chunks
        return
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    yield decoder.decode(head).encode()
    for chunk in chunks:
        yield decoder.decode(chunk).encode()


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as a zero in every other byte.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) // 4 and min(even, odd) < len(head) // 16:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None

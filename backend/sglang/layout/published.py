"""The outlines of what the adapter names in each published release.

`python tests/refactors/published.py` writes the table anew, as a new release or a new hook needs.
"""

import functools
from pathlib import Path

import msgspec
from msgspec import Struct

from slotsim.backend.renames.outline import Kind, Outline

TABLE = Path(__file__).with_name("outlines.txt")
"""Lines of JSON: the `Index`, and then a `Row` for each definition."""

Releases = int
"""A bit for each release, from the oldest up."""


class Index(Struct, frozen=True):
    releases: tuple[str, ...]
    files: dict[str, dict[int, Releases]]
    """The files that have rows, each with the checksums of its versions. An absent one is empty."""
    others: frozenset[int]
    """The checksums of the other files to which code could move."""


class Row(Struct, frozen=True, array_like=True):
    place: str
    kind: Kind
    releases: Releases
    words: dict[Releases, str]
    """A file's own row is a class with no name. A field needs none."""
    parameters: tuple[str, ...]
    least_size: int
    """Of its name's definitions in its file. It is 0 if it only passes its calls on."""

    def outline(self, release: Releases) -> Outline:
        words = " ".join(some for releases, some in self.words.items() if releases & release)
        forwards_to = None if self.least_size else ""
        return Outline(
            self.place, self.kind, frozenset(words.split()), self.parameters, forwards_to
        )


@functools.cache
def index() -> Index:
    with TABLE.open("rb") as table:
        return msgspec.json.decode(table.readline(), type=Index)


@functools.cache
def rows() -> list[Row]:
    return msgspec.json.Decoder(Row).decode_lines(TABLE.read_bytes().partition(b"\n")[2])

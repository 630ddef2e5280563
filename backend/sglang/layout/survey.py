"""Compare an SGLang's source with the published outlines. It imports nothing of SGLang's.

A file that a release has is known by its checksum. Another is parsed only if a name has left it.
"""

import difflib
import functools
import operator
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from slotsim.backend.protocol import Renamed
from slotsim.backend.renames import match
from slotsim.backend.renames.diff import read_source
from slotsim.backend.renames.outline import (
    Outline,
    defined_in,
    fields_in,
    name_of,
    outlines_of,
    scope_of,
    sizes_in,
)
from slotsim.backend.sglang.layout import published
from slotsim.backend.sglang.layout.published import Releases, Row

FOLDERS = ("managers", "mem_cache", "session", "speculative", "model_executor", "utils")
"""Where a definition is looked for once it has left its file, besides the files that have rows."""


class Survey(Struct, frozen=True):
    renamed: dict[str, str] = {}
    lost: dict[str, tuple[str, ...]] = {}
    """The places that have no clear heir, each with the new names beside it, likeliest first."""


class Sources:
    """The text that each file is imported from."""

    def __init__(self, root: Path, instead: Mapping[str, str | None]) -> None:
        self._root, self._instead = root, instead
        self.text = functools.cache(self._read)
        self.outlines = functools.cache(lambda file: outlines_of(file, self.text(file)))

    def _read(self, file: str) -> str:
        text = self._instead[file] if file in self._instead else read_source(self._root / file)
        return text or ""

    def checksum(self, file: str) -> int:
        if file in self._instead:
            return zlib.crc32(self.text(file).encode(errors="replace"))
        path = self._root / file
        return zlib.crc32(path.read_bytes() if path.is_file() else b"")

    def in_folders(self) -> list[str]:
        paths = (p for f in FOLDERS for p in (self._root / "sglang/srt" / f).rglob("*.py"))
        return sorted({*(str(path.relative_to(self._root)) for path in paths), *self._instead})

    def has(self, place: str) -> bool:
        return place in self.outlines(place.partition(":")[0])


def survey(sources: Sources, from_diff: Renamed = ()) -> Survey:
    """A diff's pairs come first, since they compare with the base itself."""
    files = published.index().files
    matches = {file: files[file].get(sources.checksum(file), 0) for file in files}
    if not from_diff and functools.reduce(operator.and_, matches.values()):
        return Survey()
    rows = published.rows()
    looks = {file: _Look(sources.text(file)) for file in files if not matches[file]}
    release = _nearest(matches, looks, rows)
    expected = {row.place: row for row in rows if row.releases & release}
    # What only other releases have is how the adapter tells them apart, so it must stay missing.
    foreign = {row.place for row in rows} - expected.keys()
    renamed = {
        old: now for old, now in from_diff if old not in foreign and _holds(old, now, sources)
    }
    suspects = _suspects([row for row in expected.values() if row.place not in renamed], looks)
    outlines = (row.outline(release) for row in suspects)
    gone = [each for each in outlines if match.is_gone(each, sources.outlines(each.file))]
    if not gone:
        return Survey(renamed)
    members = {place: row.outline(release).words for place, row in expected.items()}
    # A name that the base had changed already has the same heir as its published one.
    taken = {now for old, now in renamed.items() if name_of(old) in members.get(scope_of(old), ())}
    new = [
        each
        for file in dict.fromkeys(each.file for each in gone)
        for each in _new_in(file, sources, members, taken)
    ]
    followable = [each for each in gone if each.kind != "field"]
    pairs = match.pair_up(followable, new)
    if moved := [each for each in followable if each.place not in pairs]:
        homes = _could_hold(moved, sources, {each.file for each in gone})
        new += [each for file in homes for each in _new_in(file, sources, members, taken)]
        pairs = match.pair_up(followable, new)
    pairs = {old: now for old, now in sorted(pairs.items()) if _holds(old, now, sources)}
    renamed |= pairs
    lost = (each for each in gone if each.place not in pairs and not sources.has(each.place))
    kept = (each for each in lost if not sources.has(_carried(each.place, renamed)))
    return Survey(renamed, {each.place: _guesses(each, new, renamed) for each in kept})


class _Look:
    """What a changed file defines, as far as that shows without parsing it."""

    def __init__(self, text: str) -> None:
        self.counts, self.sizes, self.fields = defined_in(text), sizes_in(text), fields_in(text)

    def has(self, row: Row, times: int = 1) -> bool:
        name = name_of(row.place)
        if row.kind == "field":
            return name in self.fields
        return not name or (self.counts[name] >= times and 2 * self.sizes[name] >= row.least_size)


def _nearest(
    matches: Mapping[str, Releases], looks: Mapping[str, _Look], rows: Sequence[Row]
) -> Releases:
    """A checkout's version number says little, so this goes by its files and then by its names."""
    seen = [(row, look.has(row)) for row in rows if (look := looks.get(_file_of(row)))]

    def nearness(release: Releases) -> tuple[int, int, Releases]:
        same_files = sum(bool(releases & release) for releases in matches.values())
        return same_files, sum(has == bool(row.releases & release) for row, has in seen), release

    return max((1 << bit for bit in range(len(published.index().releases))), key=nearness)


def _suspects(rows: Sequence[Row], looks: Mapping[str, _Look]) -> Iterator[Row]:
    defined = (row for row in rows if row.kind != "field")
    times = Counter((_file_of(row), name_of(row.place)) for row in defined)
    for row in rows:
        look = looks.get(_file_of(row))
        if look and not look.has(row, times[_file_of(row), name_of(row.place)]):
            yield row


def _file_of(row: Row) -> str:
    return row.place.partition(":")[0]


def _holds(old: str, now: str, sources: Sources) -> bool:
    """A hunk may have been undone, and an old name that is kept may pass its calls to another."""
    kept = sources.outlines(old.partition(":")[0]).get(old)
    return sources.has(now) and (kept is None or kept.forwards_to == name_of(now))


def _new_in(
    file: str, sources: Sources, members: Mapping[str, frozenset[str]], taken: set[str]
) -> Iterator[Outline]:
    for each in sources.outlines(file).values():
        # The members of an old class that has no row are not listed, and none of them is new.
        owner = each.scope
        is_unlisted = owner not in members and name_of(owner) in members.get(scope_of(owner), ())
        if not (is_unlisted or each.name in members.get(owner, ()) or each.place in taken):
            yield each


def _could_hold(moved: Sequence[Outline], sources: Sources, seen: set[str]) -> Iterator[str]:
    """The changed files that have most of the words of a definition that is still missing."""
    files, others = published.index().files, published.index().others
    for file in dict.fromkeys((*files, *sources.in_folders())):
        checksum = sources.checksum(file)
        if file in seen or checksum in others or checksum in files.get(file, ()):
            continue
        text = sources.text(file)
        shares = (sum(w in text for w in each.words) / (len(each.words) or 1) for each in moved)
        if any(share >= match.SAME_FILE for share in shares):
            yield file


def _carried(place: str, renamed: Mapping[str, str]) -> str:
    """Where a member is if it only went along with its class."""
    owner = scope_of(place)
    return renamed.get(owner, owner) + place.removeprefix(owner)


def _guesses(old: Outline, new: Sequence[Outline], renamed: Mapping[str, str]) -> tuple[str, ...]:
    scope, taken = renamed.get(old.scope, old.scope), set(renamed.values())
    beside = [e for e in new if (e.scope, e.kind) == (scope, old.kind) and e.place not in taken]

    def likeness(each: Outline) -> tuple[int, float]:
        spelling = difflib.SequenceMatcher(None, old.name, each.name).ratio()
        return len(old.words & each.words), spelling

    return tuple(each.name for each in sorted(beside, key=likeness, reverse=True))

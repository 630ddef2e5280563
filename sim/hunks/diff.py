"""A change as its hunks, each a run of changed lines, and the text with some of them undone."""

import difflib
import functools
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from slotsim.sim.gate.comparison import ChangedFile

CONTEXT_LINES = 3
_MOST_REFINED = 60

_WORD = re.compile(r"[^\W\d]\w*")
_TOKEN = re.compile(r"\w+|[^\w\s,()]")


class Source:
    """One file on both sides. A side that lacks it has no lines."""

    def __init__(self, file: ChangedFile) -> None:
        self.file = file
        self.old, self.new = _lines(file.before), _lines(file.after)
        runs = [(range(len(self.old)), range(len(self.new)))]
        if file.before is not None and file.after is not None:
            runs = [fine for run in self._runs(*runs[0], rough=True) for fine in self._finer(*run)]
        self.pieces = [Piece(self, old, new) for old, new in runs]

    def _finer(self, old: range, new: range) -> list[tuple[range, range]]:
        """To be quick on a file, difflib matches no line that is common in it, such as `return`."""
        is_small = max(len(old), len(new)) <= _MOST_REFINED
        return self._runs(old, new, rough=False) if is_small else [(old, new)]

    def _runs(self, old: range, new: range, *, rough: bool) -> list[tuple[range, range]]:
        sides = self.old[old.start : old.stop], self.new[new.start : new.stop]
        codes = difflib.SequenceMatcher(None, *sides, autojunk=rough).get_opcodes()
        return [(old[a:b], new[c:d]) for tag, a, b, c, d in codes if tag != "equal"]

    def undone(self, pieces: Collection["Piece"]) -> str | None:
        """None where that takes the file away."""
        own = [piece for piece in self.pieces if piece in pieces]
        if len(own) == len(self.pieces):
            return self.file.before
        return self.part_undone(own, range(len(self.new)))

    def part_undone(self, own: Iterable["Piece"], part: range) -> str:
        lines, done = [], part.start
        for piece in own:
            lines += self.new[done : piece.new.start] + piece.removed
            done = piece.new.stop
        return "".join(f"{line}\n" for line in lines + self.new[done : part.stop])


@dataclass(frozen=True, eq=False)
class Piece:
    """A hunk with no context, so that two changes a line apart can be undone apart."""

    source: Source
    old: range
    new: range
    """The indices of its lines on each side."""

    @property
    def removed(self) -> list[str]:
        return self.source.old[self.old.start : self.old.stop]

    @property
    def added(self) -> list[str]:
        return self.source.new[self.new.start : self.new.stop]

    @property
    def is_comment(self) -> bool:
        is_whole_file = None in (self.source.file.before, self.source.file.after)
        return not is_whole_file and code_in(self.removed) == code_in(self.added)

    @functools.cached_property
    def words(self) -> frozenset[str]:
        """The names that only one of its sides has. A file brings its own name."""
        file = self.source.file
        old, new = (set(words_in(code_in(side))) for side in (self.removed, self.added))
        parts = PurePosixPath(file.shown).with_suffix("").parts
        own = [part for part in parts if part != "__init__"][-1:]
        return frozenset([*(old ^ new), *own * (None in (file.before, file.after))])

    @functools.cached_property
    def renames(self) -> frozenset[tuple[str, str]]:
        """The names that it replaces, old and new, if it does nothing else."""
        old, new = (_TOKEN.findall(" ".join(code_in(side))) for side in (self.removed, self.added))
        if len(old) != len(new):
            return frozenset()
        pairs = frozenset(pair for pair in zip(old, new, strict=True) if pair[0] != pair[1])
        return pairs if all(map(str.isidentifier, sum(pairs, ()))) else frozenset()

    def as_diff(self) -> str:
        """It applies to the change with only this hunk undone, so its context is the change's."""
        file, lines = self.source.file, self.source.new
        above = lines[max(self.new.start - CONTEXT_LINES, 0) : self.new.start]
        below = lines[self.new.stop : self.new.stop + CONTEXT_LINES]
        start, context = self.new.start - len(above), len(above) + len(below)
        old, new = (_extent(start, context + len(side)) for side in (self.old, self.new))
        marked = ((" ", above), ("-", self.removed), ("+", self.added), (" ", below))
        heading = (
            "--- /dev/null" if file.before is None else f"--- a/{file.shown}",
            "+++ /dev/null" if file.after is None else f"+++ b/{file.shown}",
            f"@@ -{old} +{new} @@",
        )
        body = (mark + line for mark, side in marked for line in side)
        return "".join(f"{line}\n" for line in (*heading, *body))


def code_in(lines: Iterable[str]) -> list[str]:
    return [line.rstrip() for line in lines if line.strip() and not line.lstrip().startswith("#")]


def words_in(lines: Iterable[str]) -> list[str]:
    return _WORD.findall("\n".join(lines))


def _lines(text: str | None) -> list[str]:
    """As Python counts them. `splitlines` would also break at a form feed."""
    return text.removesuffix("\n").split("\n") if text else []


def _extent(start: int, count: int) -> str:
    return f"{start + bool(count)},{count}"

"""Lay a patch over a file that may or may not have it yet, to get the text on both sides."""

import difflib
from collections.abc import Sequence

from msgspec import Struct
from unidiff.patch import Hunk as WrittenHunk
from unidiff.patch import PatchedFile

from slotsim.errors import SlotsimError
from slotsim.sim.mutation.diffs import parse

_FUZZ_LINES = 2
"""Context that may be ignored at each end of a hunk, as `patch` does."""


class Hunk(Struct, frozen=True):
    start: int
    """How many of the fixed file's lines come before it."""
    new: tuple[str, ...]
    old: tuple[str, ...]
    added: tuple[int, ...]
    """The numbers of the lines that it adds, in the fixed file."""


class Sides(Struct, frozen=True):
    before: str
    after: str
    hunks: tuple[Hunk, ...]


def sides(text: str, patches: Sequence[PatchedFile], path: str) -> Sides:
    """`text` with and without the patches, which are one file's commits from the oldest on."""
    if len(patches) == 1:
        return _sides(text, patches[0], path)
    try:
        after = text
        for patch in patches:
            after = _sides(after, patch, path).after
    except SlotsimError:
        after = text  # A later commit has changed what an earlier one added.
    before = after
    for patch in reversed(patches):
        before = _sides(before, patch, path).before
    return between(before, after, path)


def between(before: str, after: str, path: str) -> Sides:
    return Sides(before, after, laid_over(after, Sides(before, after, ()), path).hunks)


def laid_over(text: str, change: Sides, path: str) -> Sides:
    """`text` with and without a change that was made to another version of the file."""
    before, after = lines_of(change.before), lines_of(change.after)
    diff = "\n".join(difflib.unified_diff(before, after, "a", "b", lineterm=""))
    return _sides(text, parse(diff, path)[0], path) if diff else Sides(text, text, ())


def lines_of(text: str) -> list[str]:
    """Lines as Python counts them: `splitlines` would also break at a form feed."""
    return text.removesuffix("\n").split("\n") if text else []


def text_of(lines: Sequence[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _sides(text: str, patch: PatchedFile, path: str) -> Sides:
    lines = lines_of(text)
    before: list[str] = []
    after: list[str] = []
    hunks = []
    done = 0
    for number, hunk in enumerate(patch, 1):
        marked = [
            (line.line_type, line.value.removesuffix("\n"))
            for line in hunk
            if line.is_added or line.is_removed or line.is_context
        ]
        found = _slice_of(lines, done, marked, hunk)
        if found is None:
            raise SlotsimError(
                f"hunk {number} of {path} (at line {hunk.source_start}) fits the engine neither "
                "as applied nor as not yet applied. Name the engine that the patch was made for."
            )
        start, end = found
        marked = _trimmed(marked, len(marked))
        before += lines[done:start]
        after += lines[done:start]
        kept = [mark for mark, _ in marked if mark != "-"]
        added = tuple(len(after) + index for index, mark in enumerate(kept, 1) if mark == "+")
        hunks.append(Hunk(len(after), _without(marked, "-"), _without(marked, "+"), added))
        before += hunks[-1].old
        after += hunks[-1].new
        done = end
    return Sides(text_of(before + lines[done:]), text_of(after + lines[done:]), tuple(hunks))


_Marked = list[tuple[str, str]]


def _slice_of(
    lines: list[str], done: int, marked: _Marked, hunk: WrittenHunk
) -> tuple[int, int] | None:
    """The slice of `lines` that is the hunk's old or new side, without its context."""
    for fuzz in range(_FUZZ_LINES + 1):
        part = _trimmed(marked, fuzz)
        lead, trail = _context(part), _context(part[::-1])
        matches = []
        for absent, line in (("-", hunk.target_start), ("+", hunk.source_start)):
            side = list(_without(part, absent))
            starts = range(max(done - lead, 0), len(lines) - len(side) + 1)
            if not side:
                # That fits anywhere, so trust it only at the stated line of a diff with no context,
                # and never for a new or deleted file that is there.
                fits = fuzz == 0 and line in starts and (line > 0 or not lines)
                starts = range(line, line + fits)
            found = [start for start in starts if lines[start : start + len(side)] == side]
            if found:
                start = min(found, key=lambda start: abs(start + 1 - line))
                matches.append((start, start + len(side), abs(start + 1 - line)))
        if matches:
            # Where one side is a part of the other, as at a file's end, the longer one is there.
            overlap = max(match[0] for match in matches) <= min(match[1] for match in matches)
            start, end, _ = min(matches, key=lambda m: m[0] - m[1] if overlap else m[2])
            return start + lead, end - trail
    return None


def _context(marked: _Marked) -> int:
    return next((index for index, (mark, _) in enumerate(marked) if mark != " "), 0)


def _trimmed(marked: _Marked, most: int) -> _Marked:
    lead, trail = min(most, _context(marked)), min(most, _context(marked[::-1]))
    return marked[lead : len(marked) - trail]


def _without(marked: _Marked, absent: str) -> tuple[str, ...]:
    return tuple(line for mark, line in marked if mark != absent)

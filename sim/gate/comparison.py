"""What a report says of the two sides."""

from collections.abc import Collection

from msgspec import Struct

from slotsim.backend.probes import Statement


class Side(Struct, frozen=True):
    name: str
    """A git ref, a release or a folder."""
    commit: str | None = None
    edited: bool = False
    """It has edits that are not committed."""


class ChangedLine(Struct, frozen=True):
    file: str
    line: int
    statement: Statement
    """The line has run if this has."""
    function: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class NewTerm(Struct, frozen=True):
    """A term that the change has added to an `and` or an `or`."""

    at: ChangedLine
    text: str
    decides_if: bool
    deciding: Statement
    """This has run if the term has decided."""


class ChangedFile(Struct, frozen=True):
    """A Python file that differs. A side that lacks it has None."""

    path: str
    shown: str
    before: str | None
    after: str | None


class Comparison(Struct, frozen=True, kw_only=True):
    base: Side
    change: Side
    lines: tuple[ChangedLine, ...] = ()
    """The changed lines of ownership code."""
    terms: tuple[NewTerm, ...] = ()
    unwatched: tuple[str, ...] = ()
    """The other Python files that differ. Each side runs its own, but no line is followed."""
    uncompared: tuple[str, ...] = ()
    """The files that differ and are not Python. Both sides run with the change's."""
    is_same: bool = False
    themes: dict[str, int] = {}
    """The features that the changed code speaks of, and in how many draws in 100 to force each."""
    is_broad: bool = False
    """Nearly every run reaches some changed line first, so a search cannot aim at each."""

    def missed(self, ran: Collection[Statement]) -> list[ChangedLine]:
        return [line for line in self.lines if line.statement not in ran]

    def undecided(self, ran: Collection[Statement]) -> list[NewTerm]:
        """Their lines have run, but always as they would have without them."""
        return [
            term for term in self.terms if term.at.statement in ran and term.deciding not in ran
        ]

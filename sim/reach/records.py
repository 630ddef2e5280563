"""What a report says of the code that a search has run."""

from msgspec import Struct


class GiveBack(Struct, frozen=True, kw_only=True):
    file: str
    line: int
    last_line: int
    function: str
    function_line: int
    guards: str
    """The conditions that it stands under, outermost first."""
    has_run: bool
    behind: str | None = None
    """The feature that it needs and slotsim lacks."""

    @property
    def site(self) -> str:
        return f"{self.file}:{self.line}"


class Reach(Struct, frozen=True, kw_only=True):
    reached_lines: int
    total_lines: int
    """A line is a statement in a function, however many lines of text it takes."""
    give_backs: tuple[GiveBack, ...]
    texts: dict[str, str]
    """Of the files that have a give-back which never ran."""

    @property
    def missed(self) -> list[GiveBack]:
        return [each for each in self.give_backs if not each.has_run]

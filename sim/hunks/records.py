"""Which hunks of a change bring a finding."""

from typing import Literal

from msgspec import Struct


class Hunk(Struct, frozen=True, kw_only=True):
    site: str
    """`file:line` in the change. For deleted lines, that of the line which follows them."""
    function: str | None
    diff: str
    """A unified diff from the base to the change, with a few lines of context."""


class Guilty(Struct, frozen=True, kw_only=True):
    outcome: Literal["found", "bound", "none"]
    """`found`: undoing `hunks` cures the scenario, and undoing fewer of them does not.
    `bound`: the tries ran out. Undoing any `hunks` cures it, but some of them may be harmless.
    `none`: no undoing was seen to cure it."""
    hunks: tuple[Hunk, ...] = ()
    """The likeliest first. Only the first few are kept of a set that is still large."""
    count: int = 0
    """How many hunks that set has."""
    total: int
    """How many the change has."""
    tries: int
    why: str = ""
    """What stood in the way. With `found`, a reason for doubt."""
    rivals: tuple[Hunk, ...] = ()
    """Other hunks, each of which cures it alone too."""

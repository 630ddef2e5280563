"""A mutant, what the tests made of it, and the report of a whole campaign."""

from typing import Literal

from msgspec import Struct

from slotsim.backend.protocol import Info, Target
from slotsim.sim.results import Finding

Outcome = Literal["killed", "survived", "not-reached", "timeout"]
Verdict = Literal["pass", "fail"]


class Swap(Struct, frozen=True, kw_only=True):
    """New text for one function or method that is not inside another function."""

    module: str
    qualname: str
    first_line: int
    """Of its first decorator, or of its `def`."""
    original: str
    mutated: str


class Mutant(Struct, frozen=True, kw_only=True):
    operator: str
    module: str
    function: str
    site: str
    """`file:line` in the fixed code."""
    change: str
    """In one line. With `function`, it names the mutant in `[tool.slotsim]`."""
    diff: str
    swaps: tuple[Swap, ...] = ()
    """Empty if it changes more than functions, so that the engine must be imported afresh."""
    edit: tuple[int, int, tuple[str, ...]] = (0, 0, ())
    """A slice of the fixed module's lines, and what takes its place."""
    statement_line: int | None = None
    """A test that never runs the statement on this line cannot reach the mutant."""


class Cell(Struct, frozen=True, kw_only=True):
    """One test against one version of the code."""

    test: str
    kind: str | None = None
    """None if it passed. Else a finding's kind, `failed` (pytest), `error`, `died` or `timeout`."""
    message: str = ""
    finding: Finding | None = None
    reached: bool = False
    """The changed code ran during this test."""
    seconds: float = 0.0


class Row(Struct, frozen=True, kw_only=True):
    number: int
    """Its place among all the mutants, from 1, whichever shard it is in."""
    mutant: Mutant
    outcome: Outcome
    cells: tuple[Cell, ...] = ()
    """Only the tests that were run against it."""
    accepted: str | None = None
    """The project's reason for letting it live."""
    missing_test: str | None = None
    """The saved scenario that kills it, and passes without it."""
    missing_finding: Finding | None = None
    unsaved_test: str | None = None
    """The missing test's text, if its file could not be written."""

    @property
    def killers(self) -> tuple[Cell, ...]:
        return tuple(cell for cell in self.cells if cell.kind) if self.caught else ()

    @property
    def caught(self) -> bool:
        return self.outcome in ("killed", "timeout")

    @property
    def is_hole(self) -> bool:
        return not self.caught and self.accepted is None


class Unmutated(Struct, frozen=True):
    """A line of the fix that got no mutant of its own."""

    site: str
    text: str


class Report(Struct, frozen=True, kw_only=True):
    target: Target
    info: Info | None
    """None if no scenario ran, as where all the tests are pytest's."""
    fix: str
    """Where the fix came from, in words."""
    control: tuple[Cell, ...]
    """One cell for each test, so these are the matrix's columns."""
    reverted: tuple[Cell, ...] | None = None
    """None with `--target`, which has nothing to revert, and after a red control."""
    rows: tuple[Row, ...] = ()
    unmutated: tuple[Unmutated, ...] = ()
    notes: tuple[str, ...] = ()
    """What else the reader must know, such as the files of the patch that were left out."""
    complete: bool = True
    """False if it was interrupted."""
    seconds: float = 0.0

    @property
    def control_verdict(self) -> Verdict:
        return _verdict(self.control)

    @property
    def reverted_verdict(self) -> Verdict | None:
        return None if self.reverted is None else _verdict(self.reverted)

    @property
    def exit_code(self) -> int:
        if self.control_verdict == "fail" or not self.complete:
            return 2
        return int(self.reverted_verdict == "pass" or any(row.is_hole for row in self.rows))


def _verdict(cells: tuple[Cell, ...]) -> Verdict:
    return "fail" if any(cell.kind for cell in cells) else "pass"

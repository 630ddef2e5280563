"""The proof of a fix: control, revert, a matrix of mutants against tests, and what is missing."""

import contextlib
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.text import Text

from slotsim.backend.targets import title_of
from slotsim.reports.console import console, count, incomplete, plain_text, table, text, verdict
from slotsim.reports.documents import engine_json, finding_json
from slotsim.reports.findings import describe_engine, show_finding
from slotsim.reports.findings import headline as finding_headline
from slotsim.reports.junit import Case
from slotsim.reports.progress import LINE_EVERY_S
from slotsim.scenarios.writer import toml_value
from slotsim.sim.mutation.records import Cell, Report, Row
from slotsim.sim.mutation.suite import COLLECTION

MOST_COLUMNS = 20
"""With more tests than this, only those that caught something are shown."""
_LEAST_ROW_WIDTH = 62
_CELL_WIDTH = 15
_CHANGE_WIDTH = 64
_STYLES = {"killed": "green", "timeout": "green", "survived": "bold red", "not-reached": "yellow"}
_DIFF_STYLES = {"+": "green", "-": "red"}


def headline(report: Report) -> str:
    if report.control_verdict == "fail":
        return "The control is red: the tests fail on the fix itself, so no mutant was run."
    totals = Counter("accepted" if row.accepted else row.outcome for row in report.rows)
    parts = [f"{number} {name.replace('-', ' ')}" for name, number in totals.most_common()]
    tally = count(len(report.rows), "mutant") + (f": {', '.join(parts)}." if parts else ".")
    if report.reverted_verdict == "pass":
        tally = f"The tests do not show the bug: they pass without the fix. {tally}"
    return tally if report.complete else f"Interrupted. {tally}"


def tested(report: Report) -> str:
    if report.info is not None:
        return describe_engine(report.info, report.target)
    facts = _tested_json(report)
    names = ("backend", "engine", "tree_core", "device")
    return ", ".join(f"{name.replace('_', ' ')} {facts[name]}" for name in names)


def show_report(report: Report) -> Group:
    parts: list[RenderableType] = [text(f"fix       {report.fix}")]
    parts += _stages(report)
    if report.rows:
        parts += [Text(), _Matrix(report)]
    for row in report.rows:
        if row.is_hole and row.outcome == "survived":
            parts += [Text(), *_hole(row)]
    unexplained = (row for row in report.rows if row.is_hole and not row.missing_finding)
    if example := next((row for row in unexplained if row.outcome == "survived"), None):
        parts += [Text(), *_how_to_accept(example)]
    if report.unmutated and report.control_verdict == "pass":
        parts += [Text(), text(f"No mutant of its own for {count(len(report.unmutated), 'line')}:")]
        parts += [text(f"  {_short(line.site)}  {line.text}", "dim") for line in report.unmutated]
    parts += [Text(), *(text(f"note: {note}", "yellow") for note in report.notes)]
    closing = text(f"  {headline(report)} ({report.seconds:.1f} s)", "bold")
    is_open = not (report.complete or report.exit_code)
    parts += [Text.assemble(incomplete() if is_open else verdict(not report.exit_code), closing)]
    return Group(*parts, text(f"      {tested(report)}", "dim"))


def report_json(report: Report) -> dict[str, Any]:
    return {
        "verdict": "fail" if report.exit_code else "pass",
        "control": report.control_verdict,
        "reverted": report.reverted_verdict,
        "mutants": [_row_json(row) for row in report.rows],
        "tests": [cell.test for cell in _columns(report)],
        "control_by": _cells_json(report.control),
        "reverted_by": _cells_json(report.reverted or ()),
        "unmutated": [{"site": line.site, "text": line.text} for line in report.unmutated],
        "notes": report.notes,
        "complete": report.complete,
        "seconds": report.seconds,
        **_tested_json(report),
    }


def report_cases(report: Report) -> list[Case]:
    engine = tested(report)
    red = "\n".join(map(_why, _failures(report.control))) or None
    cases = [Case("control", _seconds(report.control), red, tested=engine)]
    if report.reverted is not None:
        green = "the tests pass without the fix" if report.reverted_verdict == "pass" else None
        cases.append(Case("reverted", _seconds(report.reverted), green, tested=engine))
    for row in report.rows:
        name = f"{row.mutant.function}: {row.mutant.change}"
        failure = plain_text(Group(*_hole(row))) if row.is_hole else None
        cases.append(Case(name, _seconds(row.cells), failure, row.accepted, engine))
    if not report.complete:
        cases.append(Case("the remaining mutants", failure="interrupted", tested=engine))
    return cases


@contextlib.contextmanager
def mutation_progress() -> Iterator[Callable[[str, int, int], None]]:
    """On standard error: live on a terminal, and elsewhere a line for each stage or ten seconds."""
    errors = console(sys.stderr)
    last_line = 0.0

    def show(stage: str, done: int, total: int) -> None:
        nonlocal last_line
        words = text(f"{stage}: {done}/{total}" if total > 1 else stage, "dim")
        if errors.is_terminal:
            status.update(words)
        elif done == 0 or time.monotonic() - last_line > LINE_EVERY_S:
            last_line = time.monotonic()
            errors.print(words)

    status = errors.status("")
    with status if errors.is_terminal else contextlib.nullcontext():
        yield show


def _stages(report: Report) -> Iterator[RenderableType]:
    if red := _failures(report.control):
        yield text(f"control   RED: {count(len(red), 'test')} failed with the fix", "bold red")
        for cell in red:
            yield text(f"  {_why(cell)}")
        if red[0].finding:
            yield Group(Text(), show_finding(red[0].finding))
        return
    yield text(f"control   green: {count(len(_columns(report)), 'test')} passed", "green")
    if report.reverted_verdict == "pass":
        yield text("reverted  GREEN: the tests do not show the bug", "bold red")
    elif red := _failures(report.reverted or ()):
        more = f" (and {len(red) - 1} more)" if red[1:] else ""
        yield text(f"reverted  red, as it should be: {_why(red[0])}{more}", "green")


class _Matrix(Struct, frozen=True):
    """It is laid out when it is printed, since that depends on the width."""

    report: Report

    def __rich_console__(self, _: Console, options: ConsoleOptions) -> RenderResult:
        return _matrix(self.report, options.max_width)


def _matrix(report: Report, width: int) -> Iterator[RenderableType]:
    tests = [cell.test for cell in _columns(report)]
    # Where the findings' names do not fit, a cell is one letter.
    is_wide = len(tests) > 1 and _LEAST_ROW_WIDTH + _CELL_WIDTH * len(tests) > width
    if len(tests) > MOST_COLUMNS:
        useful = {cell.test for row in report.rows for cell in row.killers}
        tests = [test for test in tests if test in useful]
    names = [f"T{number}" for number in range(1, len(tests) + 1)]
    headings = [f"T1-T{len(tests)}", "first by"] if is_wide else names
    grid = table("#", "line", "mutant", "outcome", *headings, right=("#", "line"))
    place = None
    for row in report.rows:
        file, _, line = row.mutant.site.rpartition(":")
        if place != (place := (file, row.mutant.function)):
            grid.add_row(Text(), Text(), text(f"{_short(file)}  {row.mutant.function}", "cyan"))
        by_test = {cell.test: cell for cell in row.cells}
        marks = [_mark(by_test.get(test)) for test in tests]
        if is_wide:
            letters = Text().join(
                Text("x" if mark.style else mark.plain, mark.style) for mark in marks
            )
            marks = [letters, text(row.killers[0].kind if row.killers else "")]
        change = _brief(row.mutant.change)
        outcome = (
            text("accepted", "dim") if row.accepted else text(row.outcome, _STYLES[row.outcome])
        )
        grid.add_row(text(row.number), text(line), text(change), outcome, *marks)
    for column in grid.columns:
        column.no_wrap = column.header not in ("mutant", f"T1-T{len(tests)}")
    yield grid
    yield Text()
    yield from (text(f"{name}  {test}", "dim") for name, test in zip(names, tests, strict=True))
    legend = ". ran it and passed   - did not reach it, or was not run"
    yield text(f"x caught it   {legend}" if is_wide else legend, "dim")


def _brief(change: str) -> str:
    """Cut a long change down to the words that differ."""
    old, arrow, new = (part.split() for part in change.partition(" -> "))
    if arrow and len(change) > _CHANGE_WIDTH and not re.match(r"[\w ]+: ", change):
        while len(old) > 2 < len(new) and old[:2] == new[:2]:
            old, new = old[1:], new[1:]
        while len(old) > 2 < len(new) and old[-2:] == new[-2:]:
            old, new = old[:-1], new[:-1]
        change = " ".join(["..", *old, *arrow, *new])
    return change if len(change) <= _CHANGE_WIDTH else f"{change[: _CHANGE_WIDTH - 2]}.."


def _mark(cell: Cell | None) -> Text:
    if cell is not None and cell.kind:
        return text(cell.kind, "green")
    return text("." if cell is not None and cell.reached else "-")


def _hole(row: Row) -> Iterator[Text]:
    mutant = row.mutant
    words = f"#{row.number} {row.outcome}: {mutant.operator} at {mutant.site} in {mutant.function}"
    yield text(words, _STYLES[row.outcome])
    for line in mutant.diff.rstrip("\n").split("\n")[3:]:
        yield text(f"  {line.expandtabs()}", _DIFF_STYLES.get(line[:1], "dim"))
    if row.missing_finding:
        yield text(f"  missing test: {row.missing_test or 'not saved, so it follows'}", "bold")
        yield text(f"  which shows {finding_headline(row.missing_finding)}")
    if row.unsaved_test:
        yield from map(text, ["", *row.unsaved_test.split("\n")])


def _how_to_accept(row: Row) -> Iterator[Text]:
    yield text(f"If a survivor such as #{row.number} changes nothing, say why in pyproject.toml:")
    yield text("  [[tool.slotsim.accepted_mutants]]", "dim")
    entry = {"function": row.mutant.function, "change": row.mutant.change, "reason": "..."}
    yield from (text(f"  {key} = {toml_value(value)}", "dim") for key, value in entry.items())


def _row_json(row: Row) -> dict[str, Any]:
    mutant = row.mutant
    return {
        "number": row.number,
        "site": mutant.site,
        "function": mutant.function,
        "operator": mutant.operator,
        "change": mutant.change,
        "diff": mutant.diff,
        "outcome": row.outcome,
        "by": _cells_json(row.killers),
        "reached_by": [cell.test for cell in row.cells if cell.reached],
        "accepted": row.accepted,
        "missing_test": row.missing_test,
        **({"scenario_text": row.unsaved_test} if row.unsaved_test else {}),
    }


def _cells_json(cells: Sequence[Cell]) -> list[dict[str, Any]]:
    return [
        {
            "test": cell.test,
            "kind": cell.kind,
            "message": cell.message,
            "finding": finding_json(cell.finding) if cell.finding else None,
        }
        for cell in _failures(cells)
    ]


def _tested_json(report: Report) -> dict[str, Any]:
    target = report.target
    if report.info is not None:
        return engine_json(report.info, target)
    return {
        "backend": target.backend,
        "engine": title_of(target),
        "tree_core": "as the tests choose",
        "device": target.device,
        "fault": target.fault,
    }


def _columns(report: Report) -> list[Cell]:
    """Collecting is shown as a test only where it caught something."""
    caught = any(cell.test == COLLECTION for row in report.rows for cell in row.killers)
    return [cell for cell in report.control if cell.test != COLLECTION or caught]


def _failures(cells: Sequence[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell.kind]


def _why(cell: Cell) -> str:
    cause = finding_headline(cell.finding) if cell.finding else f"{cell.kind}: {cell.message}"
    return f"{cell.test}: {cause}"


def _seconds(cells: Sequence[Cell]) -> float:
    return sum(cell.seconds for cell in cells)


def _short(site: str) -> str:
    return site.rpartition("/")[2]

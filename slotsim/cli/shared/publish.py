"""How every command ends: save the files that were asked for, print the report, and exit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, NoReturn, TypeVar

import typer
from msgspec import Struct
from msgspec.structs import replace
from rich.console import RenderableType

from slotsim.cli.shared.outputs import STANDARD_OUTPUT, Outputs
from slotsim.errors import internal_error
from slotsim.files import read_text, write_text
from slotsim.reports.console import complain, note
from slotsim.reports.documents import json_text
from slotsim.reports.junit import Case, junit_text
from slotsim.reports.regression import Regression, how_to_run, regression_text
from slotsim.sim.project import read_project

Record = TypeVar("Record")


class Forms(Struct, Generic[Record], frozen=True):
    """How a command's record reads in each form. It has no flag for a form that is None."""

    command: str
    show: Callable[[Record], RenderableType]
    document: Callable[[Record], Mapping[str, Any]]
    cases: Callable[[Record], Sequence[Case]] | None = None
    page: Callable[[Record], str] | None = None
    regressions: Callable[[Record], Sequence[Regression]] | None = None


def publish(
    forms: Forms[Record],
    record: Record,
    outputs: Outputs,
    exit_code: int,
    errors: Sequence[str] = (),
) -> NoReturn:
    """No form is lost because another could not be had. `errors` are the last thing said."""
    notes: list[str] = []
    unsaved: list[str] = []
    try:
        for saver in _savers(forms, record, outputs):
            try:
                notes += saver()
            except Exception as error:
                unsaved.append(str(internal_error(error)))
    finally:  # Ctrl-C while a file is being made still leaves the report.
        if outputs.as_json:
            print(json_text(forms.document(record)), file=outputs.stdout, flush=True)
        outputs.show(forms.show(record))
    for words in notes:
        note(words)
    for message in (*errors, *unsaved):
        complain(message)
    raise typer.Exit(2 if unsaved else exit_code)


def _savers(
    forms: Forms[Record], record: Record, outputs: Outputs
) -> Iterator[Callable[[], list[str]]]:
    """Each gives what is to be said of its file. The page is last, since it takes a second run."""

    def give(path: Path, content: str) -> list[str]:
        if path in STANDARD_OUTPUT:
            print(content, end="", file=outputs.stdout, flush=True)
            return []
        write_text(path, content)
        return [f"wrote {path}"]

    if (junit := outputs.junit) and (cases := forms.cases):
        yield lambda: give(junit, junit_text(forms.command, cases(record)))
    if (pytest := outputs.pytest) and (regressions := forms.regressions):
        yield lambda: _save_regressions(pytest, regressions(record))
    if (html := outputs.html) and (page := forms.page):
        yield lambda: give(html, page(record))


def _save_regressions(path: Path, regressions: Sequence[Regression]) -> list[str]:
    if not regressions:
        return [f"there is no scenario to make a test of, so {path} is not written"]
    earlier = read_text(path) if path.is_file() else ""
    source, names = regression_text(earlier, [_with_own_plugins(each) for each in regressions])
    write_text(path, source)
    return [f"wrote {path}", *how_to_run(path, source, names)]


def _with_own_plugins(regression: Regression) -> Regression:
    """A test finds the project's plugins by itself, wherever the project is checked out."""
    target = regression.target
    listed = read_project(engine=target.engine).plugins
    plugins = tuple(each for each in target.plugins if each not in listed)
    return replace(regression, target=replace(target, plugins=plugins))

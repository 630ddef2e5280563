"""Print to a terminal. Nothing is ever read as markup, so users' text stays text."""

import io
import sys
from typing import TextIO

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text


def console(file: TextIO) -> Console:
    made = Console(file=file, markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not made.is_terminal:
        made.width = 200  # A file or a CI log has no edge to squeeze tables into.
    return made


def note(words: str) -> None:
    """Progress and asides, which go to standard error."""
    console(sys.stderr).print(text(words, "dim"))


def complain(error: str) -> None:
    for line in f"error: {error}".split("\n"):
        console(sys.stderr).print(text(line, "red"))


def plain_text(renderable: RenderableType) -> str:
    file = io.StringIO()
    Console(file=file, width=200, markup=False, emoji=False, color_system=None).print(
        renderable, soft_wrap=True
    )
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines())


def visible(words: str) -> str:
    """The words with control characters spelled out, so that none can drive the terminal."""
    if words.isprintable():
        return words
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in words)


def text(words: object, style: str = "") -> Text:
    return Text(visible(str(words)), style=style)


def table(*headings: str, right: tuple[str, ...] = ()) -> Table:
    """A table in the house style. Fill it with `text()` cells."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        made.add_column(heading, justify="right" if heading in right else "left", overflow="fold")
    return made


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def incomplete() -> Text:
    """The verdict of a job that slotsim could not finish, which is no pass."""
    return text("INCOMPLETE", "bold yellow")


def verdict(passed: bool, caveats: str = "") -> Text:
    if not passed:
        return text("FAIL", "bold red")
    return text(f"pass{caveats}", "bold yellow" if caveats else "bold green")

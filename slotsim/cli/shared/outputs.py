"""The flags that ask for a form of the report, and the checks on their files."""

import contextlib
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, TextIO

import typer
from rich.console import RenderableType

from slotsim.cli.shared.flags import path_option
from slotsim.errors import SlotsimError
from slotsim.files import check_writable
from slotsim.reports.console import console
from slotsim.reports.regression import check_destination

STANDARD_OUTPUT = tuple(map(Path, ("-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")))


@dataclass(frozen=True)
class Outputs:
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object instead of the report.")
    ] = False
    junit: Annotated[Path | None, path_option("--junit", "FILE", "Also write JUnit XML.")] = None
    html: Annotated[
        Path | None, path_option("--html", "FILE", "Also write a self-contained page.")
    ] = None
    pytest: Annotated[
        Path | None, path_option("--pytest", "FILE", "Also write a regression test.")
    ] = None
    stdout: TextIO = field(default_factory=lambda: sys.stdout)

    def check(self, *, inputs: Sequence[str] = (), folder: Path | None = None) -> None:
        """Refuse a file before the work, above all one that would replace an input.

        `folder` is where the command will save scenarios.
        """
        if len(self._printed) > 1:
            raise SlotsimError(f"{' and '.join(self._printed)} cannot share standard output.")
        if folder is not None:
            check_writable(folder / "any.toml")
        taken = set(map(os.path.realpath, inputs))
        for path in (self.junit, self.html, self.pytest):
            if path is None or path in STANDARD_OUTPUT:
                continue
            check_writable(path)
            if os.path.realpath(path) in taken:
                raise SlotsimError(
                    f"{path} is named twice, and would be overwritten. Name another."
                )
            if path != self.pytest and _holds_something_else(path):
                raise SlotsimError(f"{path} exists, and is not a report. Name another file.")
            taken.add(os.path.realpath(path))
        if self.pytest:
            check_destination(self.pytest)

    def show(self, part: RenderableType) -> None:
        """Print a part of the terminal report, unless another form has standard output."""
        if not self._printed:
            console(self.stdout).print(part)

    @property
    def _printed(self) -> list[str]:
        paths = {"--junit": self.junit, "--html": self.html}
        return ["--json"] * self.as_json + [
            flag for flag in paths if paths[flag] in STANDARD_OUTPUT
        ]


def _holds_something_else(path: Path) -> bool:
    """A flag whose file name was forgotten takes the next word, which is often a scenario."""
    if not path.is_file() or path.suffix.lower() in (".xml", ".html", ".htm"):
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(1) not in (b"", b"<")
    return True

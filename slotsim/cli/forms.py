"""The four forms that a command's report takes, and giving those that were asked for."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from msgspec import Struct
from rich.console import RenderableType

from slotsim.cli import options
from slotsim.reports.console import console
from slotsim.reports.junit import Case, junit_text

Record = TypeVar("Record")


class Forms(Struct, Generic[Record], frozen=True):
    command: str
    show: Callable[[Record], RenderableType]
    document: Callable[[Record], Mapping[str, Any]]
    cases: Callable[[Record], Sequence[Case]]
    page: Callable[[Record], str]

    def publish(
        self, record: Record, *, as_json: bool, junit: Path | None, html: Path | None
    ) -> None:
        if as_json:
            options.print_json(self.document(record))
        else:
            console().print(self.show(record))
        if junit:
            options.save(junit, junit_text(self.command, self.cases(record)))
        if html:
            options.save(html, self.page(record))

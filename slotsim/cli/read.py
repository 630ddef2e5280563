"""`slotsim read`."""

from typing import Annotated

import typer

from slotsim.backend import registry
from slotsim.cli import options
from slotsim.reports.console import console
from slotsim.reports.html import reading_page
from slotsim.reports.reading import reading_json, show_reading
from slotsim.scenarios.logs import read_log

Log = Annotated[str, typer.Argument(metavar="LOG", help="A server's log, or - for standard input.")]
Boot = Annotated[
    int | None, options.option("--boot", "N", "Which boot. Default: the last with a fault.", min=1)
]


def command(
    log: Log, boot: Boot = None, as_json: options.Json = False, html: options.Html = None
) -> None:
    """Say what a server's log says is wrong: which pool, which way and by how much."""
    options.check_outputs(html, inputs=[log])
    reading = read_log(log, registry.dialects(), boot=boot)
    if as_json:
        options.print_json(reading_json(reading))
    else:
        console().print(show_reading(reading))
    if html:
        options.save(html, reading_page(reading))
    raise typer.Exit(1 if reading.boot.faulty else 0)

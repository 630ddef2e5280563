"""The command line. Exit 0 is clean, 1 a finding, and 2 bad input or a job that we could not do."""

import importlib.metadata
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from slotsim.cli import bisect, confirm, fuzz, known, mutate, read, repro, run, shrink, specimens
from slotsim.cli.shared.streams import guarded_streams
from slotsim.errors import SlotsimError, internal_error
from slotsim.reports.console import complain

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("specimens")(specimens.command)
app.command("run")(run.command)
app.command("fuzz")(fuzz.command)
app.command("shrink")(shrink.command)
app.command("confirm")(confirm.command)
app.command("read")(read.command)
app.command("repro")(repro.command)
app.command("mutate")(mutate.command)
app.command("bisect")(bisect.command)
app.add_typer(known.app, name="known")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"slotsim {importlib.metadata.version('slotsim')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find leaked and doubly owned slots in an LLM serving engine, with no GPU and no weights.

    Exit 0 is clean, 1 is a finding, and 2 is bad input or a job that slotsim could not do.
    """


def main() -> None:
    # A CI server stops a job with SIGTERM, which should lose as little as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with guarded_streams():
            _check_folder()
            app(prog_name="slotsim")
    except Exception as error:
        if os.environ.get("SLOTSIM_DEBUG"):
            raise
        complain(str(internal_error(error)))
        sys.exit(2)


def _check_folder() -> None:
    try:
        Path.cwd()
    except OSError as error:
        raise SlotsimError(f"cannot use the current folder: {error.strerror}.") from None

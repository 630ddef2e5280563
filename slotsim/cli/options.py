"""The flags that several commands share, and what they all do with them."""

import contextlib
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from slotsim.backend import registry, targets
from slotsim.backend.protocol import Target
from slotsim.backend.settings import check_safe
from slotsim.errors import SlotsimError
from slotsim.files import check_writable, write_text
from slotsim.reports.console import console, text
from slotsim.reports.documents import json_text
from slotsim.reports.regression import check_destination, regression_text
from slotsim.scenarios.reader import Source, located
from slotsim.scenarios.scenario import Replay, Scenario
from slotsim.scenarios.writer import parse_settings
from slotsim.sim.project import read_project


def option(flag: str, metavar: str, words: str, **limits: Any) -> Any:
    return typer.Option(flag, metavar=metavar, help=words, show_default=False, **limits)


def _seconds(value: float | None) -> float | None:
    if value is not None and not 0 <= value < 10**8:
        raise SlotsimError(f"--time cannot be {value:g}. Give a number of seconds.")
    return value


_BACKENDS = ", ".join(["reference (default)", *registry.names()[1:]])

Backend = Annotated[
    str | None, option("--backend", "NAME", f"One of {_BACKENDS}, or module:factory.")
]
Engine = Annotated[
    str | None,
    option("--engine", "VERSION|PATH", "Which version: a release, a checkout, or installed."),
]
Base = Annotated[
    str | None,
    option("--base", "REF|PATH|RELEASE", "Fail only on what this version of the engine lacks."),
]
AllowKnown = Annotated[
    bool | None,
    typer.Option(
        "--allow-known/--no-allow-known",
        help="Pass over the listed faults of the published releases.",
        show_default=False,
    ),
]
Device = Annotated[str | None, option("--device", "cpu|cuda", "Where the pools' tensors live.")]
Fault = Annotated[
    str | None, option("--fault", "NAME", "Plant a fault in the built-in engine, or none.")
]
Check = Annotated[
    str | None, option("--check", "sync", "Also find where pool code waits for the device.")
]
Plugins = Annotated[
    list[str] | None,
    option("--plugin", "MODULE:FUNCTION", "Call this once the engine is imported. Repeatable."),
]
Settings = Annotated[
    list[str] | None, option("--set", "KEY=VALUE", "Hold a key of [sim] or [config]. Repeatable.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of the report.")]
Junit = Annotated[Path | None, option("--junit", "FILE", "Also write JUnit XML.")]
Html = Annotated[Path | None, option("--html", "FILE", "Also write a self-contained page.")]
Pytest = Annotated[Path | None, option("--pytest", "FILE", "Also write a regression test.")]

Seed = Annotated[int | None, option("--seed", "N", "The search's seed. Default 0.", min=0)]
Runs = Annotated[int | None, option("--runs", "N", "Stop after this many scenarios.", min=1)]
Time = Annotated[
    float | None, option("--time", "SECONDS", "Search this long. Default 60.", callback=_seconds)
]
WorkerCount = Annotated[
    int | None, option("--workers", "N", "Use this many processes. Default 1.", min=1, max=1024)
]
KeepGoing = Annotated[bool, typer.Option("--keep-going", help="Search on after a finding.")]
Out = Annotated[Path | None, option("--out", "DIR", "Where to save. Default .slotsim.")]
Shard = Annotated[str | None, option("--shard", "I/N", "Be part I of N, counted from 1.")]
Ray = Annotated[str | None, option("--ray", "ADDRESS", "Spread the work over this Ray cluster.")]


def target_from(
    replay: Replay | None, *, plugins: Sequence[str] | None = None, **flags: str | None
) -> Target:
    """The target for `--backend`, `--engine`, `--device`, `--fault`, `--check` and `--plugin`."""
    project_plugins = read_project(engine=flags.get("engine")).plugins
    return targets.choose(replay, plugins=plugins or (), project_plugins=project_plugins, **flags)


def settings_from(assignments: Sequence[str] | None) -> dict[str, Any]:
    settings = parse_settings(assignments or ())
    with located("--set", ""):
        check_safe(settings)
    return settings


def safe(source: Source) -> Source:
    """Refuse a stranger's dangerous key now, before an engine is fetched to say so."""
    with located(source.name, source.text):
        check_safe(source.scenario.config)
    return source


def check_outputs(
    *paths: Path | None, pytest: Path | None = None, inputs: Sequence[str] = ()
) -> None:
    """Refuse an output file before the work, above all one that would replace an input."""
    taken = {Path(name).resolve() for name in inputs}
    for path in filter(None, (*paths, pytest)):
        check_writable(path)
        if path.resolve() in taken:
            raise SlotsimError(f"{path} is named twice, and would be overwritten. Name another.")
        if path != pytest and _holds_something_else(path):
            raise SlotsimError(f"{path} exists, and is not a report. Name another file.")
        taken.add(path.resolve())
    if pytest:
        check_destination(pytest)


def _holds_something_else(path: Path) -> bool:
    """A flag whose file name was forgotten takes the next word, which is often a scenario."""
    if not path.is_file() or path.suffix.lower() in (".xml", ".html", ".htm"):
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(1) not in (b"", b"<")
    return True


def note(words: str) -> None:
    """Progress and asides, which go to standard error."""
    console(stderr=True).print(text(words, "dim"))


def print_json(document: Mapping[str, Any]) -> None:
    print(json_text(document))


def save(path: Path, content: str) -> None:
    write_text(path, content)
    note(f"wrote {path}")


def save_regression(path: Path, named: Sequence[tuple[str, Scenario, Target]]) -> None:
    """Write `--pytest`'s file, and say how to run it on the engine that failed."""
    save(path, regression_text(path, named))
    target = named[0][2]
    if target.engine or target.fault:
        flag = f"engine={target.engine}" if target.engine else f"fault={target.fault}"
        note(f"run it with: {shlex.join(['pytest', str(path), f'--slotsim-{flag}'])}")

"""What a command reads: scenarios, a log, `--set`, and standard input for `-`."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import typer
from msgspec.structs import replace

from slotsim.backend.registry import witnesses
from slotsim.backend.settings import check_safe
from slotsim.cli.shared.flags import option, text_option
from slotsim.errors import SlotsimError
from slotsim.files import STANDARD_INPUT, decode
from slotsim.scenarios.reader import Source, located, names_in, parse, read_one
from slotsim.scenarios.writer import parse_settings, with_settings
from slotsim.sim.like.server import Server, read_server
from slotsim.sim.ran import NotRun

OneScenario = Annotated[
    str,
    typer.Argument(
        metavar="SCENARIO", help="A file, a specimen, a known fault, or - for standard input."
    ),
]
Log = Annotated[str, typer.Argument(metavar="LOG", help="A server's log, or - for standard input.")]
Logs = Annotated[
    list[str],
    typer.Argument(
        metavar="LOG",
        help="A server's log, or - for standard input. Or two: a prefill and a decode server's.",
    ),
]
Boot = Annotated[
    int | None, option("--boot", "N", "Which boot. Default: the last with a fault.", min=1)
]
Assignments = Annotated[
    list[str] | None,
    text_option("--set", "KEY=VALUE", "Hold a key of [sim] or [config]. Repeatable."),
]
LikeFiles = Annotated[
    list[str] | None,
    text_option(
        "--like",
        "FILE",
        "Take the settings of this launch command, script or log. Twice for prefill and decode.",
    ),
]


def server_from(
    files: Sequence[str], settings: Mapping[str, Any], tested: str | None
) -> Server | None:
    if not all(file.strip() for file in files):
        raise SlotsimError("--like is empty. Name a launch script, a compose file or a log.")
    return read_server(list(map(os.path.expanduser, files)), settings, tested) if files else None


def settings_from(assignments: Sequence[str] | None) -> dict[str, Any]:
    settings = parse_settings(assignments or ())
    with located("--set", ""):
        check_safe(settings)
    return settings


def piped(what: str, errors: str = "strict") -> str:
    text = decode(sys.stdin.buffer.read(), STANDARD_INPUT, errors)
    if not text.strip():
        raise SlotsimError(f"{STANDARD_INPUT} is empty. Pipe {what} into it, or name a file.")
    return text


def read_scenario(name: str, settings: Mapping[str, Any]) -> Source:
    """A stranger's dangerous key is refused here, before an engine is fetched to say so."""
    if name == "-":
        source = parse(piped("a scenario"), STANDARD_INPUT)
    else:
        source = read_one(name, witnesses)
    with located(source.name, source.text):
        check_safe(source.scenario.config)
    return replace(source, scenario=with_settings(source.scenario, settings))


def read_scenarios(names: Sequence[str], settings: Mapping[str, Any]) -> Iterator[Source | NotRun]:
    """Files, specimens and the files in folders. One that cannot be read does not stop the rest."""
    for typed in names:
        try:
            found = list(names_in(typed))
        except SlotsimError as error:
            yield NotRun(typed, str(error))
            continue
        for name in found:
            try:
                yield read_scenario(name, settings)
            except SlotsimError as error:
                yield NotRun(name, str(error))

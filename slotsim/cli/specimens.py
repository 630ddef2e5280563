"""`slotsim specimens`."""

import dataclasses
from typing import Annotated

import typer

from slotsim.cli.shared import flags
from slotsim.cli.shared.engine_flags import EngineFlags
from slotsim.cli.shared.outputs import Outputs
from slotsim.cli.shared.publish import Forms, publish
from slotsim.errors import SlotsimError
from slotsim.reports.html import specimens_page
from slotsim.reports.specimens import show_specimens, specimens_cases, specimens_json
from slotsim.scenarios.reader import read_specimen, specimen_names
from slotsim.sim.specimens import try_specimen

_FORMS = Forms("specimens", show_specimens, specimens_json, specimens_cases, specimens_page)


@flags.command(without=("fault", "check", "pytest"))
def command(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NAME", help="Default: all of them.")
    ] = None,
    *,
    engine: EngineFlags,
    outputs: Outputs,
) -> None:
    """Replay each known incident: red with its fault, green without."""
    sources = [read_specimen(name) for name in names or specimen_names()]
    outputs.check()
    choice, asked = engine.choice, None
    if choice.backend or choice.engine:
        asked = engine.target()
    elif choice.device or engine.plugins:
        asked = dataclasses.replace(engine, backend="torch", device=choice.device).target()
    specimens = [try_specimen(source, asked, alone=len(sources) == 1) for source in sources]
    if all(specimen.skipped for specimen in specimens):
        raise SlotsimError(f"no specimen could run: {specimens[0].skipped}")
    # One that was asked for by name is never passed over.
    errors = [f"{one.source.name}: {one.skipped}" for one in specimens if names and one.skipped]
    exit_code = 2 if errors else 1 if any(specimen.problems for specimen in specimens) else 0
    publish(_FORMS, specimens, outputs, exit_code, errors)

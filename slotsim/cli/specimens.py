"""`slotsim specimens`."""

from typing import Annotated

import typer

from slotsim.cli import options
from slotsim.cli.forms import Forms
from slotsim.errors import SlotsimError
from slotsim.reports.html import specimens_page
from slotsim.reports.specimens import show_specimens, specimens_cases, specimens_json
from slotsim.scenarios.reader import read_specimen, specimen_names
from slotsim.sim.specimens import try_specimen

_FORMS = Forms("specimens", show_specimens, specimens_json, specimens_cases, specimens_page)


def command(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Default: all of them.")
    ] = None,
    backend: options.Backend = None,
    engine: options.Engine = None,
    device: options.Device = None,
    as_json: options.Json = False,
    junit: options.Junit = None,
    html: options.Html = None,
) -> None:
    """Replay each known incident: red with its fault, green without."""
    sources = [read_specimen(name) for name in names or specimen_names()]
    options.check_outputs(junit, html)
    asked = None
    if backend or engine or device:
        backend = backend or (None if engine else "torch")
        asked = options.target_from(None, backend=backend, engine=engine, device=device)
    specimens = [try_specimen(source, asked, named=bool(names)) for source in sources]
    if all(specimen.skipped for specimen in specimens):
        raise SlotsimError(f"no specimen could run: {specimens[0].skipped}")
    _FORMS.publish(specimens, as_json=as_json, junit=junit, html=html)
    raise typer.Exit(1 if any(specimen.problems for specimen in specimens) else 0)

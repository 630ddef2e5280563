"""`slotsim known list` and `slotsim known add`."""

from pathlib import Path
from typing import Annotated

import typer

from slotsim.cli import options
from slotsim.errors import ScenarioError, SlotsimError
from slotsim.files import check_writable, read_text
from slotsim.reports.console import console
from slotsim.reports.known import added_json, known_json, show_added, show_known
from slotsim.scenarios.reader import located, read_one
from slotsim.scenarios.validate import record_from
from slotsim.scenarios.writer import dumps
from slotsim.sim.novelty.known import Entry
from slotsim.sim.novelty.learn import cure_from, learn
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.project import project_file, read_project, with_entry
from slotsim.sim.search.trials import states_of
from slotsim.sim.workers.start import start_workers

WITNESS_FOLDER = "known-faults"

app = typer.Typer(no_args_is_help=True, help="List the known faults, or add one of your own.")


@app.command("list")
def list_faults(
    backend: options.Backend = None,
    engine: options.Engine = None,
    device: options.Device = None,
    fault: options.Fault = None,
    check: options.Check = None,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Run the witness of each known fault, and say which this engine still has."""
    flags = {"backend": backend, "engine": engine, "device": device, "fault": fault, "check": check}
    target = options.target_from(None, plugins=plugins, **flags)
    faults = Oracle(target, read_project(engine=engine)).faults
    with start_workers(target, 1) as workers:
        states = states_of(workers, faults)
    if as_json:
        options.print_json(known_json(faults, states))
    else:
        console().print(show_known(faults, states))


@app.command("add")
def add_fault(
    finding: Annotated[str, typer.Argument(metavar="FINDING", help="A scenario that shows it.")],
    name: Annotated[
        str | None, options.option("--name", "NAME", "What to call it. Default: the file's name.")
    ] = None,
    reason: Annotated[
        str | None, options.option("--reason", "TEXT", "A sentence on it. Default: its title.")
    ] = None,
    cure: Annotated[
        Path | None,
        options.option("--cure", "FILE", "A patch, not applied, that makes it go away."),
    ] = None,
    backend: options.Backend = None,
    engine: options.Engine = None,
    device: options.Device = None,
    fault: options.Fault = None,
    check: options.Check = None,
    plugins: options.Plugins = None,
    worker_count: options.WorkerCount = None,
    as_json: options.Json = False,
) -> None:
    """Add a saved finding to [tool.slotsim] known, with a test that tells it from look-alikes."""
    source, path = options.safe(read_one(finding)), project_file(engine)
    flags = {"backend": backend, "engine": engine, "device": device, "fault": fault, "check": check}
    target = options.target_from(source.scenario.replay, plugins=plugins, **flags)
    name = Path(source.name).stem if name is None else name
    witness = f"{WITNESS_FOLDER}/{name}.toml"
    table = {"kind": "leak", "name": name, "witness": witness}
    try:
        draft = record_from(
            Entry, table | {"reason": reason or source.scenario.title}, (), cased=True
        )
    except ScenarioError as error:
        raise SlotsimError(f"--{error}") from None
    project = read_project(engine=engine)
    listed = Oracle(target, project).faults
    if any(each.name == name for each in (*project.faults, *listed)):
        raise SlotsimError(f"a known fault is named {name} already. Choose another with --name.")
    if (path.parent / witness).exists():
        raise SlotsimError(f"{path.parent / witness} exists. Choose another name with --name.")
    check_writable(path.parent / witness)
    with_entry(path, draft)  # A file that cannot take the entry is refused before the work.
    edits = cure_from(read_text(cure), str(cure), target) if cure else ()
    options.note("shrinking it, and finding what it needs" if cure is None else "shrinking it")
    with start_workers(target, worker_count) as workers, located(source.name, source.text):
        own = [each for each in listed if not each.is_published]
        known = learn(workers, source.scenario, draft, cure=edits, listed=own)
    options.save(path.parent / witness, dumps(known.witness))
    options.save(path, with_entry(path, known.entry))
    if as_json:
        options.print_json(added_json(known))
    else:
        console().print(show_added(known))

"""`slotsim known list` and `slotsim known add`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from slotsim.cli.shared import flags
from slotsim.cli.shared.engine_flags import EngineFlags
from slotsim.cli.shared.inputs import Assignments, read_scenario, settings_from
from slotsim.cli.shared.outputs import Outputs
from slotsim.cli.shared.publish import Forms, publish
from slotsim.cli.shared.search_flags import WorkerCount
from slotsim.errors import ScenarioError, SlotsimError
from slotsim.files import check_writable, read_text, write_text
from slotsim.reports.console import note
from slotsim.reports.known import added_json, known_json, show_added, show_known
from slotsim.scenarios.reader import located
from slotsim.scenarios.validate import record_from
from slotsim.scenarios.writer import dumps
from slotsim.sim.novelty.known import Entry
from slotsim.sim.novelty.learn import cure_from, learn
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.project import project_file, with_entry
from slotsim.sim.search.trials import states_of
from slotsim.sim.workers.start import start_workers

WITNESS_FOLDER = "known-faults"
_FILES = ("junit", "html", "pytest")

app = typer.Typer(no_args_is_help=True, help="List the known faults, or add one of your own.")


@app.command("list")
@flags.command(without=_FILES)
def list_faults(*, engine: EngineFlags, outputs: Outputs) -> None:
    """Run the witness of each known fault, and say which this engine still has."""
    target = engine.target()
    faults = Oracle(target, engine.project).faults
    with start_workers(target, 1) as workers:
        states = states_of(workers, faults)
    forms = Forms("known list", partial(show_known, faults), partial(known_json, faults))
    publish(forms, states, outputs, 0)


@app.command("add")
@flags.command(without=_FILES)
def add_fault(
    finding: Annotated[str, typer.Argument(metavar="FINDING", help="A scenario that shows it.")],
    *,
    name: Annotated[
        str | None,
        flags.text_option("--name", "NAME", "What to call it. Default: the file's name."),
    ] = None,
    reason: Annotated[
        str | None, flags.text_option("--reason", "TEXT", "A sentence on it. Default: its title.")
    ] = None,
    cure: Annotated[
        Path | None,
        flags.path_option("--cure", "FILE", "A patch, not applied, that makes it go away."),
    ] = None,
    engine: EngineFlags,
    assignments: Assignments = None,
    worker_count: WorkerCount = None,
    outputs: Outputs,
) -> None:
    """Add a saved finding to [tool.slotsim] known, with a test that tells it from look-alikes."""
    source = read_scenario(finding, settings_from(assignments))
    target, path = engine.target(source.scenario.replay), project_file(engine.choice.engine)
    if finding == "-" and name is None:
        raise SlotsimError("a scenario from standard input has no name. Give it one with --name.")
    name = Path(source.name).stem if name is None else name
    witness = f"{WITNESS_FOLDER}/{name}.toml"
    table = {"kind": "leak", "name": name, "witness": witness}
    try:
        draft = record_from(
            Entry, table | {"reason": reason or source.scenario.title}, (), cased=True
        )
    except ScenarioError as error:
        raise SlotsimError(f"--{error}") from None
    project = engine.project
    listed = Oracle(target, project).faults
    if any(each.name == name for each in (*project.faults, *listed)):
        raise SlotsimError(f"a known fault is named {name} already. Choose another with --name.")
    if (path.parent / witness).exists():
        raise SlotsimError(f"{path.parent / witness} exists. Choose another name with --name.")
    check_writable(path.parent / witness)
    with_entry(path, draft)  # A file that cannot take the entry is refused before the work.
    edits = cure_from(read_text(cure), str(cure), target) if cure else ()
    note("shrinking it, and finding what it needs" if cure is None else "shrinking it")
    with start_workers(target, worker_count) as workers, located(source.name, source.text):
        own = [each for each in listed if not each.is_published]
        known = learn(workers, source.scenario, draft, cure=edits, listed=own)
    for file, content in (
        (path.parent / witness, dumps(known.witness)),
        (path, with_entry(path, known.entry)),
    ):
        write_text(file, content)
        note(f"wrote {file}")
    publish(Forms("known add", show_added, added_json), known, outputs, 0)

"""`slotsim run`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from slotsim.cli.shared import flags
from slotsim.cli.shared.engine_flags import EngineFlags, GateFlags
from slotsim.cli.shared.inputs import Assignments, read_scenarios, settings_from
from slotsim.cli.shared.outputs import Outputs
from slotsim.cli.shared.publish import Forms, publish
from slotsim.errors import SlotsimError
from slotsim.reports.html import runs_page
from slotsim.reports.runs import runs_cases, runs_json, runs_regressions, show_run, show_totals
from slotsim.scenarios.reader import Source
from slotsim.sim.ran import NotRun, Ran, Replays
from slotsim.sim.replayer import Replayer
from slotsim.sim.timeline.replay import record_runs

_FORMS: Forms[Replays] = Forms(
    "run",
    show_totals,
    runs_json,
    runs_cases,
    lambda replays: runs_page("run", record_runs(replays.runs), replays.not_run),
    runs_regressions,
)


@flags.command()
def command(
    scenarios: Annotated[
        list[str],
        typer.Argument(
            metavar="SCENARIO", help="A file, a folder, a specimen, or - for standard input."
        ),
    ],
    *,
    engine: EngineFlags,
    gate: GateFlags,
    assignments: Assignments = None,
    trace: Annotated[bool, typer.Option("--trace", help="List every step.")] = False,
    outputs: Outputs,
) -> None:
    """Replay scenarios, checking every step.

    One that cannot be run does not stop the others, and the exit code is then 2.
    """
    settings = settings_from(assignments)
    sources = list(read_scenarios(scenarios, settings))
    outputs.check(inputs=[source.name for source in sources])
    replayer = Replayer(
        engine.project.allowing(gate.allow_known),
        base=gate.base,
        settings=settings,
        assignments=tuple(assignments or ()),
        trace=trace,
    )
    replays = _run_all(replayer, sources, engine, outputs)
    errors = list(dict.fromkeys(each.error for each in replays.not_run))
    if not replays.runs and len(errors) == 1:
        raise SlotsimError(errors[0])  # The command is at fault, and there is nothing to report.
    publish(_FORMS, replays, outputs, replays.exit_code, errors)


def _run_all(
    replayer: Replayer, sources: Sequence[Source | NotRun], engine: EngineFlags, outputs: Outputs
) -> Replays:
    """Each is shown as it ends. After Ctrl-C it gives what it has, if that is anything."""
    done: list[Ran | NotRun] = []
    try:
        for source in sources:
            done.append(_run(replayer, source, engine) if isinstance(source, Source) else source)
            if isinstance(done[-1], Ran):
                outputs.show(show_run(done[-1], alone=len(sources) == 1))
    except KeyboardInterrupt:
        if not Replays(tuple(done)).runs:
            raise
        rest = (NotRun(source.name, "interrupted") for source in sources[len(done) :])
        return Replays((*done, *rest), interrupted=True)
    return Replays(tuple(done))


def _run(replayer: Replayer, source: Source, engine: EngineFlags) -> Ran | NotRun:
    try:
        target = engine.target(source.scenario.replay)
    except SlotsimError as error:
        return NotRun(source.name, str(error))
    return replayer.run(source, target)

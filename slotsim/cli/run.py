"""`slotsim run`."""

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
from slotsim.sim.ran import Replays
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
        engine.target,
        engine.project.allowing(gate.allow_known),
        base=gate.base,
        settings=settings,
        assignments=tuple(assignments or ()),
        trace=trace,
    )
    replays = replayer.run_all(
        sources, lambda ran: outputs.show(show_run(ran, alone=len(sources) == 1))
    )
    errors = list(dict.fromkeys(each.error for each in replays.not_run))
    if not replays.runs and len(errors) == 1:
        raise SlotsimError(errors[0])  # The command is at fault, and there is nothing to report.
    publish(_FORMS, replays, outputs, replays.exit_code, errors)

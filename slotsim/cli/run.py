"""`slotsim run`."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated

import typer

from slotsim.backend.protocol import Target
from slotsim.cli.shared import flags, watching
from slotsim.cli.shared.engine_flags import EngineFlags, GateFlags
from slotsim.cli.shared.inputs import (
    Assignments,
    LikeFiles,
    read_scenarios,
    server_from,
    settings_from,
)
from slotsim.cli.shared.outputs import Outputs
from slotsim.cli.shared.publish import Forms, publish
from slotsim.errors import SlotsimError
from slotsim.reports.html import runs_page
from slotsim.reports.like import like_json, like_rows, show_like
from slotsim.reports.runs import runs_cases, runs_json, runs_regressions, show_run, show_totals
from slotsim.scenarios.reader import Source
from slotsim.scenarios.scenario import Replay
from slotsim.sim.like.records import Like
from slotsim.sim.like.replays import Imitator
from slotsim.sim.ran import NotRun, Ran, Replays
from slotsim.sim.replayer import Replayer
from slotsim.sim.timeline.replay import record_runs

Run = Callable[[Source, Target], Ran | NotRun]
Choose = Callable[[Replay], Target]


def forms_of(like: Like | None) -> Forms[Replays]:
    return Forms(
        "run",
        show_totals,
        lambda replays: runs_json(replays) | like_json(like),
        runs_cases,
        lambda replays: runs_page(
            "run", record_runs(replays.runs), replays.not_run, like_rows(like)
        ),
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
    like: LikeFiles = None,
    trace: Annotated[bool, typer.Option("--trace", help="List every step.")] = False,
    watch: watching.Watch = False,
    outputs: Outputs,
) -> None:
    """Replay scenarios, checking every step.

    One that cannot be run does not stop the others, and the exit code is then 2.
    """
    like = like or []
    settings, inputs = settings_from(assignments), [*scenarios, *filter(None, like)]
    if "-" in like and "-" in scenarios:
        raise SlotsimError("--like and a scenario cannot both come from standard input.")
    if watch and not watching.is_a_round():
        targets = functools.partial(_targets, scenarios)
        watching.watch(engine, gate, outputs, inputs=inputs, targets=targets)
    server = server_from(like, settings, engine.named)
    sources = list(read_scenarios(scenarios, settings))
    sources.sort(key=lambda source: source.name not in watching.last_failures())
    outputs.check(inputs=[*inputs, *(source.name for source in sources)])
    replayer = Replayer(
        engine.project.allowing(gate.allow_known),
        base=gate.base,
        settings=settings,
        assignments=tuple(assignments or ()),
        trace=trace,
    )
    imitator = Imitator(replayer, server, lambda made: outputs.show(show_like(made)))
    replays = run_all(imitator.run, sources, engine.target, outputs)
    watching.tell_failures(still_failing(replays))
    errors = list(dict.fromkeys(each.error for each in replays.not_run))
    if not replays.runs and len(errors) == 1:
        raise SlotsimError(errors[0])  # The command is at fault, and there is nothing to report.
    publish(forms_of(imitator.first), replays, outputs, replays.exit_code, errors)


def still_failing(replays: Replays) -> list[str]:
    """One that failed, and could not be run this time, is not cured."""
    unknown = [each.name for each in replays.not_run if each.name in watching.last_failures()]
    return [ran.source.name for ran in replays.runs if ran.result.findings] + unknown


def _targets(scenarios: Sequence[str], engine: EngineFlags) -> Iterator[Target]:
    yield engine.target()  # A slip in the flags ends the command, and is not waited on.
    for source in read_scenarios(scenarios, {}):
        if isinstance(source, Source):
            with contextlib.suppress(SlotsimError):
                yield engine.target(source.scenario.replay)


def run_all(
    run: Run, sources: Sequence[Source | NotRun], target_of: Choose, outputs: Outputs
) -> Replays:
    """Each is shown as it ends. After Ctrl-C it gives what it has, if that is anything."""
    done: list[Ran | NotRun] = []
    try:
        for source in sources:
            done.append(_run(run, source, target_of) if isinstance(source, Source) else source)
            if isinstance(done[-1], Ran):
                outputs.show(show_run(done[-1], alone=len(sources) == 1))
    except KeyboardInterrupt:
        if not Replays(tuple(done)).runs:
            raise
        rest = (NotRun(source.name, "interrupted") for source in sources[len(done) :])
        return Replays((*done, *rest), interrupted=True)
    return Replays(tuple(done))


def _run(run: Run, source: Source, target_of: Choose) -> Ran | NotRun:
    try:
        target = target_of(source.scenario.replay)
    except SlotsimError as error:
        return NotRun(source.name, str(error))
    return run(source, target)

"""`slotsim shrink`."""

from typing import Annotated

from slotsim.cli.shared import flags
from slotsim.cli.shared.engine_flags import EngineFlags
from slotsim.cli.shared.inputs import Assignments, OneScenario, read_scenario, settings_from
from slotsim.cli.shared.outputs import Outputs
from slotsim.cli.shared.publish import Forms, publish
from slotsim.cli.shared.search_flags import SearchFlags
from slotsim.reports.console import count, note
from slotsim.reports.html import runs_page
from slotsim.reports.shrunk import show_shrunk, shrunk_cases, shrunk_json, shrunk_regressions
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.ran import Shrunk
from slotsim.sim.search.plan import holding
from slotsim.sim.shrink_file import shrink_file
from slotsim.sim.timeline.replay import record_runs
from slotsim.sim.workers.start import start_workers

_FORMS: Forms[Shrunk] = Forms(
    "shrink",
    show_shrunk,
    shrunk_json,
    shrunk_cases,
    lambda shrunk: runs_page("shrink", record_runs([shrunk.ran])),
    shrunk_regressions,
)


@flags.command(without=("seed", "shard"))
def command(
    scenario: OneScenario,
    *,
    engine: EngineFlags,
    assignments: Assignments = None,
    runs: Annotated[
        int | None, flags.option("--runs", "N", "Stop after this many scenarios.", min=1)
    ] = None,
    time_s: Annotated[
        float | None, flags.seconds_option("--time", "Stop after this long. Default: when done.")
    ] = None,
    search: SearchFlags,
    outputs: Outputs,
) -> None:
    """Make a failing scenario as small as it can be. The file itself is left as it is."""
    settings = settings_from(assignments)
    source = read_scenario(scenario, settings)
    target = engine.target(source.scenario.replay)
    outputs.check(inputs=[scenario], folder=search.folder / "findings")
    with start_workers(target, search.worker_count, ray=search.ray) as workers:
        shrunk = shrink_file(
            workers,
            source,
            holding(settings),
            Oracle(target, engine.project),
            out=search.folder,
            runs=runs,
            time_s=time_s,
            on_failing=lambda: note(f"shrinking {count(len(source.scenario.events), 'event')}"),
        )
    publish(_FORMS, shrunk, outputs, 1 if shrunk.discovery else 0)

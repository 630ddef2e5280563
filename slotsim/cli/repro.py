"""`slotsim repro`."""

from slotsim.backend import registry
from slotsim.cli.shared import flags
from slotsim.cli.shared.engine_flags import EngineFlags
from slotsim.cli.shared.inputs import Assignments, Boot, Logs, settings_from
from slotsim.cli.shared.outputs import Outputs
from slotsim.cli.shared.publish import Forms, publish
from slotsim.cli.shared.search_flags import BudgetFlags, SearchFlags
from slotsim.reports.console import note
from slotsim.reports.html import repro_page
from slotsim.reports.progress import search_progress
from slotsim.reports.repro import repro_cases, repro_json, repro_regressions, show_repro
from slotsim.scenarios.logs import read_logs
from slotsim.sim.repro.records import Repro
from slotsim.sim.repro.reproduce import reproduce
from slotsim.sim.repro.writer import choice_for
from slotsim.sim.timeline.replay import record_repro

_FORMS: Forms[Repro] = Forms(
    "repro",
    show_repro,
    repro_json,
    repro_cases,
    lambda repro: repro_page(repro, record_repro(repro)),
    repro_regressions,
)


@flags.command()
def command(
    logs: Logs,
    *,
    boot: Boot = None,
    engine: EngineFlags,
    assignments: Assignments = None,
    budget: BudgetFlags,
    search: SearchFlags,
    outputs: Outputs,
) -> None:
    """Search for a small scenario with a log's symptom.

    With --engine it is one that fails on your engine. Without, a log of vLLM is tried on the
    release that it names. For one of SGLang, it ranks the built-in engine's known faults as
    candidates, and --runs is for each of them.
    """
    settings, plan = settings_from(assignments), search.plan(budget)
    outputs.check(inputs=logs, folder=search.folder / "findings")
    reading = read_logs(logs, registry.dialects(engine.named), boot=boot)
    target = engine.choosing(choice_for(reading, engine.choice)).target()
    if reading.boot.faulty:
        note(f"searching for: {reading.boot.symptom.summary}")
    with search_progress() as progress:
        repro = reproduce(
            reading,
            target,
            plan,
            settings=settings,
            worker_count=search.worker_count,
            ray=search.ray,
            progress=progress,
        )
    publish(_FORMS, repro, outputs, repro.campaign.exit_code)

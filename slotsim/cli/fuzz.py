"""`slotsim fuzz`."""

from msgspec.structs import replace

from slotsim.cli.shared import flags
from slotsim.cli.shared.engine_flags import EngineFlags, GateFlags
from slotsim.cli.shared.inputs import Assignments, settings_from
from slotsim.cli.shared.outputs import Outputs
from slotsim.cli.shared.publish import Forms, publish
from slotsim.cli.shared.search_flags import BudgetFlags, SearchFlags
from slotsim.reports.campaigns import (
    campaign_cases,
    campaign_json,
    campaign_regressions,
    show_campaign,
)
from slotsim.reports.html import campaign_page
from slotsim.reports.progress import search_progress
from slotsim.sim.gate.base import find_sides
from slotsim.sim.novelty.differential import Differential
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.search.campaign import Campaign
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import holding
from slotsim.sim.timeline.replay import record_campaign
from slotsim.sim.workers.start import start_sides, start_workers

_FORMS: Forms[Campaign] = Forms(
    "fuzz",
    show_campaign,
    campaign_json,
    campaign_cases,
    lambda campaign: campaign_page(campaign, record_campaign(campaign)),
    campaign_regressions,
)


@flags.command()
def command(
    *,
    engine: EngineFlags,
    gate: GateFlags,
    assignments: Assignments = None,
    budget: BudgetFlags,
    search: SearchFlags,
    outputs: Outputs,
) -> None:
    """Search for a failing scenario, shrink it and save it.

    With --base, only what the base does not have counts, and the search aims at the change.
    With --out, the same command goes on from where it last stopped, and any other first replays
    the scenarios that were kept there.
    """
    target, space = engine.target(), holding(settings_from(assignments))
    plan = replace(search.plan(budget), space=space, resume=search.out is not None)
    outputs.check(folder=search.folder / "findings")
    project = engine.project.allowing(gate.allow_known)
    sides = None if gate.base is None else find_sides(gate.base, target)
    with search_progress() as progress:
        if sides is None:
            with start_workers(target, search.worker_count, ray=search.ray) as workers:
                campaign = fuzz(workers, plan, progress, Oracle(target, project))
        else:
            with start_sides(sides, search.worker_count, ray=search.ray) as (change, old):
                oracle = Differential(sides, lambda: change, lambda: old, project, plan.space)
                campaign = fuzz(change, plan, progress, oracle)
    publish(_FORMS, campaign, outputs, campaign.exit_code)

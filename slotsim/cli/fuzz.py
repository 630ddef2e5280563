"""`slotsim fuzz`."""

import contextlib

from msgspec.structs import replace

from slotsim.backend.protocol import Target
from slotsim.cli import run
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
from slotsim.cli.shared.search_flags import BudgetFlags, NoCorpus, SearchFlags
from slotsim.errors import SlotsimError
from slotsim.reports.campaigns import (
    campaign_cases,
    campaign_json,
    campaign_regressions,
    show_campaign,
)
from slotsim.reports.console import note
from slotsim.reports.html import campaign_page
from slotsim.reports.like import like_json, like_rows, show_like
from slotsim.reports.progress import search_progress
from slotsim.scenarios.reader import Source
from slotsim.sim.gate.base import find_sides
from slotsim.sim.like.imitate import imitate, space_of
from slotsim.sim.like.records import Like
from slotsim.sim.novelty.differential import Differential
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.reach.sources import Sources
from slotsim.sim.replayer import Replayer
from slotsim.sim.search.campaign import Campaign
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import holding
from slotsim.sim.timeline.replay import record_campaign
from slotsim.sim.workers.start import start_sides, start_workers


def _forms_of(like: Like | None) -> Forms[Campaign]:
    return Forms(
        "fuzz",
        show_campaign,
        lambda campaign: campaign_json(campaign) | like_json(like),
        campaign_cases,
        lambda campaign: campaign_page(campaign, record_campaign(campaign), like_rows(like)),
        campaign_regressions,
    )


@flags.command()
def command(
    *,
    engine: EngineFlags,
    gate: GateFlags,
    assignments: Assignments = None,
    like: LikeFiles = None,
    budget: BudgetFlags,
    search: SearchFlags,
    no_corpus: NoCorpus = False,
    watch: watching.Watch = False,
    outputs: Outputs,
) -> None:
    """Search for a failing scenario, shrink it and save it.

    With --base, only what the base does not have counts, and the search aims at the change.
    With --out, the same command goes on from where it last stopped, and any other first replays
    the scenarios that were kept there.
    """
    target, settings = engine.target(), settings_from(assignments)
    # A round follows an edit, so what an earlier one has found out no longer holds.
    resumes = search.out is not None and not watch
    plan = replace(search.plan(budget), space=holding(settings), resume=resumes)
    plan = replace(plan, with_corpus=not no_corpus)
    inputs = like or []
    outputs.check(inputs=inputs, folder=search.folder / "findings")
    if watch and not watching.is_a_round():
        if search.ray:
            raise SlotsimError("--watch cannot go with --ray: a cluster does not see your edits.")
        watching.watch(engine, gate, outputs, inputs=inputs, targets=lambda now: [now.target()])
    server = server_from(inputs, settings, target.backend)
    project = engine.project.allowing(gate.allow_known)
    replayer = Replayer(project, gate.base, settings, assignments=(), trace=False)
    uncured = _replay_last_failures(replayer, target, outputs, goes_on=plan.keep_going)
    sides = None if gate.base is None else find_sides(gate.base, target)
    sources = Sources(target)
    with contextlib.ExitStack() as stack:
        oracle, made = Oracle(target, project), None
        if sides is None:
            workers = stack.enter_context(
                start_workers(target, search.worker_count, ray=search.ray)
            )
        else:
            workers, old = stack.enter_context(
                start_sides(sides, search.worker_count, ray=search.ray)
            )
        if server is not None:
            made = imitate(server, workers)
            plan = replace(plan, space=space_of(made))
            outputs.show(show_like(made))
        if sides is not None:
            oracle = Differential(sides, lambda: workers, lambda: old, project, plan.space)
        with search_progress() as progress:
            campaign = fuzz(workers, plan, progress, oracle)
    campaign.reach = sources.reach_of(campaign.branches)
    watching.tell_failures([*uncured, *(found.path for found in campaign.new if found.path)])
    publish(_forms_of(made), campaign, outputs, campaign.exit_code)


def _replay_last_failures(
    replayer: Replayer, target: Target, outputs: Outputs, *, goes_on: bool
) -> list[str]:
    """Under --watch. While one still fails that is the answer, unless the search `goes_on`."""
    sources = [
        each for each in read_scenarios(watching.last_failures(), {}) if isinstance(each, Source)
    ]
    if not sources:
        return []
    replays = run.run_all(replayer.run, sources, lambda _: target, outputs)
    watching.tell_failures(uncured := run.still_failing(replays))
    if replays.interrupted or (not goes_on and any(ran.result.findings for ran in replays.runs)):
        publish(run.forms_of(None), replays, outputs, replays.exit_code)
    note("Searching on." if uncured else "The last failures are cured. Searching again.")
    return uncured

"""`slotsim fuzz`: the search with the usual source and feedback, and all of its consumers."""

from msgspec.structs import replace

from slotsim.backend.registry import record_of
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.search.budget import Budget
from slotsim.sim.search.campaign import Campaign, new_campaign
from slotsim.sim.search.consumers import Progress, consume, saving, shrinking
from slotsim.sim.search.events import Events, Surveying
from slotsim.sim.search.feedback import Coverage
from slotsim.sim.search.grouping import grouping
from slotsim.sim.search.loop import search
from slotsim.sim.search.plan import Plan, space_for
from slotsim.sim.search.settling import settling
from slotsim.sim.search.source import Draws
from slotsim.sim.search.starting import start_with
from slotsim.sim.search.state import StateFile
from slotsim.sim.workers.protocol import Workers


def fuzz(
    workers: Workers, plan: Plan, progress: Progress = lambda *_: None, oracle: Oracle | None = None
) -> Campaign:
    """Search until the budget ends, then shrink. After Ctrl-C it gives what it has."""
    oracle, space = oracle or Oracle(), space_for(workers, plan.space)
    campaign = new_campaign(workers, plan.seed, oracle.comparison)
    state = None
    if plan.resume and plan.out:
        state = StateFile(plan.out, workers.target, plan, oracle.rules)
        campaign = state.resume(campaign, workers, space)
    shipped = record_of(workers.target).corpus
    if shipped and plan.with_corpus and not campaign.runs:
        changed = oracle.comparison.lines if oracle.comparison else ()
        start_with(campaign.corpus, shipped, plan, space, changed)
    source, feedback = Draws(campaign, plan, space), Coverage(campaign, space.geometry)
    events = search(source, feedback, oracle, Budget(plan), workers=workers, campaign=campaign)
    events = settling(events, campaign, oracle)
    if plan.shrink:
        events = shrinking(events, campaign, workers, space, oracle)
    events = grouping(events, campaign, workers, space, oracle)
    events = _with_listing(events, campaign, workers, oracle)
    events = saving(events, campaign, workers.target, plan.out)
    consume(state.checkpointing(events, campaign) if state else events, campaign, progress)
    return campaign


def _with_listing(events: Events, campaign: Campaign, workers: Workers, oracle: Oracle) -> Events:
    yield from events
    if campaign.info:
        if oracle.comparison and oracle.faults:
            yield Surveying()
        listing = oracle.listing(workers, campaign.info)
        # A fault that was met has only moved, although its witness passes.
        met = {found.finding.name for found in campaign.discoveries}
        fixed = tuple(name for name in listing.fixed if name not in met)
        campaign.listing = replace(listing, fixed=fixed)

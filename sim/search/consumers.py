"""Those who take a search's events: to shrink what it found, to save it, and to show it."""

import contextlib
from collections.abc import Callable, Collection
from pathlib import Path

from slotsim.backend.protocol import Target
from slotsim.errors import SlotsimError
from slotsim.scenarios.generate.space import Space
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.search import store
from slotsim.sim.search.campaign import Campaign, Discovery, Standing, Trouble
from slotsim.sim.search.events import (
    Events,
    Found,
    SearchEvent,
    Shrinking,
    Simplified,
    Troubled,
)
from slotsim.sim.search.shrink import simplifications
from slotsim.sim.workers.protocol import Workers

Progress = Callable[[Campaign, SearchEvent], None]


def consume(events: Events, campaign: Campaign, progress: Progress = lambda *_: None) -> None:
    """Take the events to their end. After Ctrl-C or an error, the campaign has what was done."""
    try:
        with contextlib.closing(events):
            for event in events:
                progress(campaign, event)
    except KeyboardInterrupt:
        campaign.interrupted = True
    except SlotsimError as error:
        if campaign.info is None:
            raise
        campaign.troubles.append(Trouble(f"the search ended early: {error}"))


def shrinking(
    events: Events, campaign: Campaign, workers: Workers, space: Space, oracle: Oracle
) -> Events:
    """Shrink each new discovery once the search is over, when it has its plainest scenario."""
    yield from events
    for discovery in campaign.new:
        yield from shrunk(discovery, workers, space, oracle)


def shrunk(discovery: Discovery, workers: Workers, space: Space, oracle: Oracle) -> Events:
    if not (discovery.shrunk or discovery.hangs):
        yield Shrinking(discovery)
        for _ in simplifications(workers, discovery, space, oracle.keeps, oracle.faults, set()):
            yield Simplified(discovery)


def saving(events: Events, campaign: Campaign, target: Target, out: Path | None) -> Events:
    """Write each scenario before its event goes on, so that the event can name the file."""
    if out is None:
        yield from events
        return

    def save(*discoveries: Discovery, standings: Collection[Standing] = ("new", "other")) -> None:
        for discovery in discoveries:
            if discovery.standing in standings:
                store.save_discovery(discovery, target, out)

    save(*campaign.discoveries)  # A resumed campaign's folder may have moved.
    try:
        with contextlib.closing(events):
            for event in events:
                if isinstance(event, Found | Simplified):
                    save(event.discovery)
                elif isinstance(event, Troubled):
                    with contextlib.suppress(SlotsimError):  # The report says "not saved".
                        event.trouble.path = store.save_scenario(event.scenario, out / "troubles")
                yield event
    except (KeyboardInterrupt, GeneratorExit):
        save(*campaign.discoveries)  # Ctrl-C may have come between a discovery and its event.
        raise
    finally:
        save(*campaign.discoveries, standings=["unjudged"])
        for old in campaign.having("inherited"):
            if not old.finding.name:  # A listed one is replayed by its name.
                store.save_discovery(old, target, out, folder="inherited")

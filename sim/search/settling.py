"""After a search: judge the findings that were put off, now that each has its plainest scenario."""

from msgspec.structs import replace

from slotsim.errors import SlotsimError
from slotsim.sim.novelty.likeness import is_same
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.search.campaign import Campaign, Discovery, Trouble
from slotsim.sim.search.events import Events, Found, Judging
from slotsim.sim.search.interrupts import uninterrupted
from slotsim.sim.search.tally import keep_lookalike


def settling(events: Events, campaign: Campaign, oracle: Oracle) -> Events:
    yield from events
    for found in campaign.having("unjudged"):
        try:
            yield from _settle(found, campaign, oracle)
        except SlotsimError as error:
            campaign.troubles.append(Trouble(f"a finding could not be judged: {error}"))


def _settle(found: Discovery, campaign: Campaign, oracle: Oracle) -> Events:
    """An old fault and a new one can look alike, so every run is judged until one is new."""
    runs = [replace(found, hits=1, put_off=[]), *sorted(found.put_off, key=lambda f: f.intricacy)]
    judged: list[Discovery] = []
    while runs and not (judged and judged[-1].standing == "new"):
        judged.append(replace(runs.pop(0), lookalikes={}))
        yield Judging(judged[-1])
        oracle.settle(judged[-1])
    last = judged[-1]
    last.hits += len(runs)
    last.path, last.run, last.found_after_s = found.path, found.run, found.found_after_s
    for other in runs:
        keep_lookalike(last, replace(other, standing="new"))
    with uninterrupted():
        campaign.discoveries[:] = [each for each in campaign.discoveries if each is not found]
        for each in judged:
            _enter(each, campaign)
    if last.standing == "new":
        yield Found(last)


def _enter(found: Discovery, campaign: Campaign) -> None:
    """New ones with one cause are joined later, once they have their suspects."""
    inherited = campaign.having("inherited") if found.standing == "inherited" else []
    if seen := next((each for each in inherited if is_same(each.finding, found.finding)), None):
        seen.hits += found.hits
    else:
        campaign.discoveries.append(found)

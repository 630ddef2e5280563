"""After a search: give each discovery its suspects, and regroup the discoveries by cause.

A search groups failing runs by their symptom, which costs nothing. So one group may hide a second
bug, and one bug may have several groups.
"""

from msgspec.structs import replace

from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.blame.jobs import blamed
from slotsim.sim.novelty.causes import have_one_cause
from slotsim.sim.novelty.likeness import with_cause
from slotsim.sim.novelty.oracle import Oracle
from slotsim.sim.results import Finding, Result
from slotsim.sim.search.campaign import Campaign, Discovery, Symptom
from slotsim.sim.search.events import Blaming, Events, Found
from slotsim.sim.search.shrink import shrink
from slotsim.sim.workers.protocol import Workers

MOST_SPLITS = 3
"""How many of a discovery's look-alikes may be shrunk, to see whether they are another bug."""


def blame(found: Discovery, workers: Workers) -> None:
    """Only one that is shrunk is worth neighbours and experiments."""
    if not found.finding.suspects:
        found.result = blamed(workers, found.scenario, found.result, thorough=found.shrunk)
        explained = with_cause(found.finding, found.result.findings) or found.result.findings[0]
        found.finding = replace(
            found.finding, suspects=explained.suspects, why_no_suspects=explained.why_no_suspects
        )


def grouping(
    events: Events, campaign: Campaign, workers: Workers, space: Space, oracle: Oracle
) -> Events:
    yield from events
    for found in campaign.new:
        yield Blaming(found)
        blame(found, workers)
        oracle.explain(found)
        if found.shrunk and found.lookalikes:
            yield from _Splitter(found, campaign, workers, space, oracle).split()
    _merge(campaign)


class _Splitter:
    """A look-alike gets a quick look. It is shrunk only if that points at another place."""

    def __init__(
        self, found: Discovery, campaign: Campaign, workers: Workers, space: Space, oracle: Oracle
    ) -> None:
        self._found, self._campaign = found, campaign
        self._workers, self._space, self._oracle = workers, space, oracle
        self._seen = [found.finding, self._glance(found.finding, found.scenario, found.result)]

    def split(self) -> Events:
        found, tries = self._found, 0
        others = sorted(found.lookalikes.values(), key=lambda each: each.intricacy)
        found.lookalikes = {}
        for other in others:
            if tries == MOST_SPLITS or not self._is_apart(
                other.finding, other.scenario, other.result
            ):
                continue
            tries += 1
            yield Blaming(other)
            glanced = self._glance(other.finding, other.scenario, other.result)
            shrink(self._workers, other, self._space, self._keeps, faults=self._oracle.faults)
            blame(other, self._workers)
            self._oracle.explain(other)
            self._seen += [glanced, other.finding]
            if not any(have_one_cause(other.finding, each.finding) for each in self._campaign.new):
                found.hits -= other.hits
                self._campaign.discoveries.append(other)
                yield Found(other)

    def _keeps(self, other: Discovery, scenario: Scenario, result: Result) -> Finding | None:
        """A smaller scenario must not slip to the bug that is already known."""
        finding = self._oracle.keeps(other, scenario, result)
        return finding if finding and self._is_apart(finding, scenario, result) else None

    def _is_apart(self, finding: Finding, scenario: Scenario, result: Result) -> bool:
        glanced = self._glance(finding, scenario, result)
        return not any(have_one_cause(glanced, each) for each in self._seen)

    def _glance(self, finding: Finding, scenario: Scenario, result: Result) -> Finding:
        suspects = blamed(self._workers, scenario, result, thorough=False).findings[0].suspects
        return replace(finding, suspects=suspects, guilty=None)


def _merge(campaign: Campaign) -> None:
    """The plainest of those with one cause stands for them, and lists the others."""
    kept: list[Discovery] = []
    for found in sorted(campaign.new, key=lambda each: each.intricacy):
        into = next((each for each in kept if have_one_cause(each.finding, found.finding)), None)
        if into is None:
            kept.append(found)
            continue
        into.hits += found.hits
        into.found_after_s = min(into.found_after_s, found.found_after_s)
        symptoms = [*into.symptoms, Symptom(found.finding, found.path), *found.symptoms]
        into.symptoms = list({each.finding.cause: each for each in symptoms}.values())
        campaign.discoveries[:] = [each for each in campaign.discoveries if each is not found]

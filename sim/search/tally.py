"""Enter each run in the campaign: its counts, its discoveries and our own troubles."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from slotsim.scenarios.events import Submit
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.novelty.likeness import identity, route_of
from slotsim.sim.results import Result, joined_digest
from slotsim.sim.search.campaign import Campaign, Discovery, Trouble
from slotsim.sim.search.events import Found, SearchEvent, Simplified, Troubled
from slotsim.sim.search.trials import Trial

REPEAT_EVERY = 50
"""One run in this many is made twice, to check determinism."""
MOST_TROUBLES = 10
MOST_LOOKALIKES = 12


class Tally:
    def __init__(self, campaign: Campaign) -> None:
        self._campaign, self._changed = campaign, campaign.changed

    def enter(
        self, scenario: Scenario, trial: Trial, found: Sequence[Discovery], *, is_replay: bool
    ) -> list[SearchEvent]:
        campaign, result = self._campaign, trial.result
        is_repeated = campaign.runs % REPEAT_EVERY == 0
        campaign.runs += 1
        is_shipped = is_replay and scenario in campaign.corpus.starting
        campaign.corpus_runs += is_shipped
        campaign.replayed_runs += is_replay and not is_shipped
        campaign.digest = joined_digest((campaign.digest, result.digest if result else ""))
        if trial.trouble is not None:
            return self.enter_trouble(scenario, trial.trouble)
        if result is None:
            campaign.refused_runs += 1
            campaign.refused_replays += is_replay
            campaign.last_refusal = trial.refusal or ""
            return []
        campaign.repeated_runs += is_repeated
        campaign.branches |= trial.branches
        self._count(scenario, result, found)
        return [event for discovery in found for event in self._enter_discovery(discovery)]

    def enter_trouble(self, scenario: Scenario, message: str) -> list[SearchEvent]:
        """The list is for people to read, so messages that differ only in numbers are one."""
        troubles = self._campaign.troubles
        shapes = {re.sub(r"\d+", "", trouble.message) for trouble in troubles}
        if len(troubles) >= MOST_TROUBLES or re.sub(r"\d+", "", message) in shapes:
            return []
        troubles.append(Trouble(message))
        return [Troubled(troubles[-1], scenario)]

    def _count(self, scenario: Scenario, result: Result, found: Sequence[Discovery]) -> None:
        campaign = self._campaign
        campaign.info = campaign.info or result.info
        campaign.steps += result.steps
        campaign.models.add(scenario.sim.model)
        campaign.ran |= result.ran & self._changed
        campaign.tree_cores = sorted({*campaign.tree_cores, result.info.tree_core})
        campaign.unchecked = sorted({*campaign.unchecked, *result.info.unchecked})
        for situation in result.reached:
            campaign.reached[situation] = campaign.reached.get(situation, 0) + 1
        requests = sum(event.n for event in scenario.events if isinstance(event, Submit))
        is_cut_short = is_at_old_fault(result, found) or bool(result.risks)
        campaign.blocked_runs += is_cut_short and not result.served
        campaign.risky_runs += bool(result.risks)
        campaign.first_risk = campaign.first_risk or next(iter(result.risks), None)
        campaign.rejected_runs += result.is_clean and 0 < requests == len(result.rejected)

    def _enter_discovery(self, found: Discovery) -> Iterator[SearchEvent]:
        for seen in self._campaign.having(found.standing):
            if identity(seen.finding) == identity(found.finding):
                seen.hits += 1
                is_plainer = not seen.shrunk and found.intricacy < seen.intricacy
                alone = replace(seen, hits=1, path=None, lookalikes={}, put_off=[])
                keep_lookalike(seen, alone if is_plainer else found)
                if is_plainer:
                    seen.finding, seen.scenario = found.finding, found.scenario
                    seen.result, seen.why = found.result, found.why
                    yield Simplified(seen)
                return
        self._campaign.discoveries.append(found)
        yield Found(found)


def keep_lookalike(seen: Discovery, other: Discovery) -> None:
    if other.standing == "unjudged":
        seen.put_off.append(other)
    if other.standing != "new" or other.finding.name or other.finding.kind == "sync":
        return
    route, kept = route_of(other.finding, other.result), seen.lookalikes
    if route in kept:
        hits = kept[route].hits + 1
        kept[route] = replace(min(kept[route], other, key=lambda each: each.intricacy), hits=hits)
    elif len(kept) < MOST_LOOKALIKES:
        kept[route] = replace(other)


def is_at_old_fault(result: Result, found: Sequence[Discovery]) -> bool:
    """Whether the run ended at a fault that a list or the base has, or may have."""
    return not result.is_clean and any(
        each.standing in ("known", "inherited", "unjudged") or each.finding.name
        for each in found[:1]
    )

"""Rule on findings by what another version of the engine, the base, does.

the base fails this scenario in the same way, and no later          inherited
in a search, it is listed only for other releases than the base     new
otherwise shrink it, for as long as the base lacks the failure:
  the base fails in the same step, but less badly                   new
  it is a listed fault that the base has, met by several requests   inherited: timing
  the base fails alike on a neighbour, and on one of the scenario
    as it was with only events deleted                              inherited: timing
  none of these                                                     new
an old fault keeps coming where the base passes, and not the reverse    new: much wider
"""

import copy
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence

from msgspec.structs import replace

from slotsim.backend.protocol import Info
from slotsim.backend.releases import is_release
from slotsim.scenarios.events import Submit
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.simpler import DELETIONS, PASSES, Pass
from slotsim.sim.blame.life import is_placed_by_life
from slotsim.sim.gate.base import Sides
from slotsim.sim.hunks.guilt import Hunks, with_guilty
from slotsim.sim.novelty import likeness
from slotsim.sim.novelty.echoes import BaseRuns
from slotsim.sim.novelty.listing import Listing
from slotsim.sim.novelty.naming import Naming
from slotsim.sim.novelty.oracle import Contrast
from slotsim.sim.novelty.states import HAS
from slotsim.sim.novelty.wider import is_time_to_count, why_wider
from slotsim.sim.project import Project
from slotsim.sim.results import Finding, Result, leading
from slotsim.sim.search.campaign import Discovery, Standing
from slotsim.sim.search.shrink import shrink
from slotsim.sim.search.trials import always, never, try_each
from slotsim.sim.workers.protocol import Workers

MOST_EXAMINED = 3
"""In a search, later findings like these are not shrunk if the base is seen to have their fault."""
NEAR_IN_A_BROAD_SEARCH = 48
RECENT_RUNS = 1000
_OTHER_TIMING = "the base has it too, with other timing"


class Differential(Contrast):
    def __init__(
        self,
        sides: Sides,
        change: Callable[[], Workers],
        base: Callable[[], Workers],
        project: Project,
        space: Space | None = None,
    ) -> None:
        """The workers are asked for only once a run has failed. `space` has the held settings."""
        super().__init__(sides.change, project)
        self._sides = sides
        self.comparison = sides.comparison
        self._change, self._held = change, space or Space()
        self._base = BaseRuns(sides, change, base, self.faults, self._held)
        self._hunks = Hunks(sides, change, self._on_base)
        self._naming = Naming(change, self.faults, self._base.states_on_change, self._base.states)
        self._new: dict[Hashable, tuple[bool, int, int]] = {}
        """The new findings so far, each with the intricacy of its plainest scenario."""
        self._moved: Counter[Hashable] = Counter()
        self._recent: deque[tuple[Scenario, Result]] = deque(maxlen=RECENT_RUNS)

    def rule(self, found: Discovery) -> None:
        on_base = self._base.run(found.scenario)
        is_shared = on_base and likeness.has_failure(on_base, found.result, found.finding)
        if not self._is_broad_search:
            self._naming.name_again(found)
        elif not is_shared:
            self._identify(found)
            self._recent[-1] = found.scenario, found.result
        key = likeness.identity(found.finding)
        if is_shared:
            found.standing, found.why = "inherited", "the base fails in the same way"
        elif self._is_accepted(found.finding, on_base):
            found.standing = "known"
        elif self._recent and (key in self._new or self._is_fixed(found.finding, on_base)):
            found.standing, found.why = "new", _difference(on_base)
        elif self._is_broad_search and not self._base.has_listed(found.finding):
            found.standing, found.why = "unjudged", _difference(on_base)
        else:
            self._weigh(found, on_base)
        self._remember(found, key)

    def settle(self, found: Discovery) -> None:
        key = likeness.identity(found.finding)
        self._weigh(found, self._base.run(found.scenario))
        self._remember(found, key)

    def keeps(self, found: Discovery, scenario: Scenario, result: Result) -> Finding | None:
        """Two listed faults can look alike, and each that is new is to be reported."""
        finding = likeness.with_cause(found.finding, leading(result.findings))
        name = found.finding.name
        # A worker names only a fault whose witness fails.
        is_named = name is not None and self._base.states_on_change[name] == "present"
        is_other = is_named and finding is not None and finding.name != name
        return None if is_other else super().keeps(found, scenario, result)

    def explain(self, found: Discovery) -> None:
        # Among two releases' thousands of hunks, the tries take long and seldom find one.
        is_between_releases = self._is_broad_search and is_release(self._sides.change.engine or "")
        if found.finding.guilty is not None or is_between_releases:
            return
        nearby = [] if found.finding.station is None else self._base.neighbours_of(found.scenario)
        guilty = self._hunks.guilty(found, nearby, is_in_a_search=bool(self._recent))
        _give(found, with_guilty(found.finding, guilty))

    def is_inherited(self, scenario: Scenario, result: Result, finding: Finding) -> bool:
        on_base = self._base.run(scenario)
        return on_base is not None and likeness.has_failure(on_base, result, finding)

    def see(self, scenario: Scenario, result: Result) -> None:
        self._recent.append((scenario, result))

    def is_newly_refused(self, scenario: Scenario) -> bool:
        """A base that breaks on it, where the change refuses it in words, did not run it either."""
        return self._on_base(scenario) is not None

    def listing(self, workers: Workers, info: Info) -> Listing:
        """The base says which faults there were to fix."""
        before, now = self._base.states, self._base.states_on_change
        gone = [fault for fault in self.faults if now[fault.name] == "fixed"]
        fixed = (each.name for each in gone if not each.is_published or before[each.name] in HAS)
        unnamed = [
            Discovery(finding=finding, scenario=scenario, result=result)
            for scenario, result in (self._recent if self._is_broad_search else ())
            for finding in leading(result.findings)
            if finding.station and not finding.name
        ]
        return Listing(
            tuple(name for name in fixed if not self._naming.is_still_met(name, unnamed))
        )

    @property
    def rules(self) -> object:
        return super().rules, self._sides.base, self.comparison

    @property
    def _is_broad_search(self) -> bool:
        """Its runs come unexplained and unnamed, and there are many findings to judge."""
        return bool(self._recent) and self._sides.comparison.is_broad

    def _on_base(self, scenario: Scenario) -> Result | None:
        """A scenario that is trouble there shows nothing, and is no error."""
        (trial,) = self._base.trials([scenario])
        return trial.result

    def _identify(self, found: Discovery) -> None:
        """A fault that comes again only gets its name, unless this scenario would be reported."""
        if fault := self._naming.met_before(found):
            named = replace(found.finding, name=fault.name, about=fault.entry.reason)
            plainest = self._new.get(fault.name)
            if found.intricacy >= plainest if plainest else self._base.has_listed(named):
                _give(found, named)
                return
        self._naming.explain(found)

    def _weigh(self, found: Discovery, on_base: Result | None) -> None:
        """The base lacks it in this scenario, but may have it with other timing."""
        key = likeness.identity(found.finding)
        if self._recent and self._is_surely_old(found, key):
            found.standing, found.why = "inherited", _OTHER_TIMING
        else:
            self._examine(found, on_base)
        if found.standing == "inherited":
            self._moved[key] += 1
            if is_time_to_count(self._moved[key]):
                self._see_if_wider(found, key)

    def _remember(self, found: Discovery, key: Hashable) -> None:
        for each in (key, likeness.identity(found.finding)) if found.standing == "new" else ():
            self._new[each] = min(found.intricacy, self._new.get(each, found.intricacy))

    def _is_accepted(self, finding: Finding, on_base: Result | None) -> bool:
        """No list excuses what the change brought, except a fault that the base's release lacks.

        A base that should have the fault and does not has fixed it, so it has come back.
        """
        if finding.kind == "sync":
            return self.excuses(finding)
        if not self.allows_by_name(finding) or self._base.has_listed(finding):
            return False
        fault = next(each for each in self.faults if each.name == finding.name)
        is_unsupported = self._base.states[fault.name] == "unsupported"
        return is_unsupported or (on_base is not None and not fault.is_expected_on(on_base.info))

    def _is_fixed(self, finding: Finding, on_base: Result | None) -> bool:
        """The list and the witness agree that the base lacks it, so no neighbour can show it."""
        fault = next((each for each in self.faults if each.name == finding.name), None)
        if fault is None or on_base is None or fault.is_expected_on(on_base.info):
            return False
        return self._base.states[fault.name] == "fixed"

    def _is_surely_old(self, found: Discovery, key: Hashable) -> bool:
        """A broad change moves all timing, so there a listed fault is not worth examining."""
        base = self._base
        if self._moved[key] < MOST_EXAMINED:
            return self._sides.comparison.is_broad and base.has_listed(found.finding)
        return base.has_listed(found.finding) or base.echoes_in(self._near(found), found.finding)

    def _near(self, found: Discovery) -> list[Scenario]:
        near = self._base.neighbours_of(found.scenario)
        return near[:NEAR_IN_A_BROAD_SEARCH] if self._is_broad_search else near

    def _examine(self, found: Discovery, on_base: Result | None) -> None:
        """Lengths and settings can shrink into those of an old fault, so both stages are judged."""
        found.standing, found.why = "new", _difference(on_base)
        if found.hangs or found.finding.kind == "sync":
            return  # Each try of a hang costs its whole limit, and timing moves no sync.
        self._shrink(found, DELETIONS)
        if self._is_broad_search:
            found.shrunk = False  # Those that are new are shrunk after the search.
            found.standing, found.why = self._judge(found)
            return
        deleted = copy.copy(found)
        self._shrink(found, PASSES)
        found.standing, found.why = self._judge(found)
        if found.standing == "inherited" and found.scenario != deleted.scenario:
            standing, why = self._judge(deleted, may_be_lone=False)
            if standing == "new":
                found.standing, found.why = standing, why
                found.finding, found.scenario = deleted.finding, deleted.scenario
                found.result = deleted.result

    def _shrink(self, found: Discovery, passes: Sequence[Pass]) -> None:
        """Only the last try is explained and named, unless the cause itself depends on that."""
        explains = always if is_placed_by_life(found.finding) else never
        smaller = copy.copy(found)
        shrink(self._change(), smaller, self._held, super().keeps, passes=passes, explains=explains)
        if smaller.scenario != found.scenario:
            self._naming.explain(smaller)
        found.finding, found.scenario = smaller.finding, smaller.scenario
        found.result, found.shrunk = smaller.result, smaller.shrunk

    def _judge(self, found: Discovery, *, may_be_lone: bool = True) -> tuple[Standing, str]:
        on_base = self._base.run(found.scenario)
        if on_base and likeness.is_worse(found.result, found.finding, on_base):
            return "new", "the base fails in the same step, but less badly"
        requests = sum(isinstance(event, Submit) for event in found.scenario.events)
        # A lone request races with nobody, so if the base serves it, timing is not the reason.
        is_lone = may_be_lone and requests == 1 and on_base is not None and not on_base.findings
        if self._base.has_listed(found.finding) and not is_lone:
            return "inherited", _OTHER_TIMING
        near = self._near(found)
        if self._base.echoes_in(near, found.finding):
            return "inherited", "the base fails alike on a nearby scenario"
        return "new", f"{_difference(on_base)}, and none of {len(near)} like it fails so there"

    def _see_if_wider(self, found: Discovery, key: Hashable) -> None:
        showing: list[Scenario] = []
        others: list[Scenario] = []
        for scenario, result in self._recent:
            shows_it = key in map(likeness.identity, self._named(scenario, result, found.finding))
            (showing if shows_it else others).append(scenario)
        if why := why_wider(self._base, found.finding, showing, others):
            found.standing, found.why = "new", why
            if self._is_broad_search:
                self._naming.explain(found)

    def _named(self, scenario: Scenario, result: Result, like: Finding) -> Sequence[Finding]:
        """A recent run's findings, explained if one of them could be this fault."""
        findings = leading(result.findings)
        could_be = (not each.name and likeness.is_alike(like, each) for each in findings)
        if not (self._is_broad_search and any(could_be)):
            return findings
        (trial,) = try_each(self._change(), [scenario], self.faults)
        return leading(trial.result.findings) if trial.result else findings


def _give(found: Discovery, finding: Finding) -> None:
    findings = (finding if each == found.finding else each for each in found.result.findings)
    found.finding, found.result = finding, replace(found.result, findings=tuple(findings))


def _difference(on_base: Result | None) -> str:
    if on_base is None:
        return "the base cannot run this scenario"
    if all(finding.kind == "sync" for finding in on_base.findings):
        return "the base passes this scenario"
    return "the base fails this scenario only later or in another way"

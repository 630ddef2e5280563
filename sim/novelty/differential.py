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
import functools
import math
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence

from msgspec.structs import replace

from slotsim.backend.protocol import Info
from slotsim.scenarios.events import Submit
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.simpler import DELETIONS
from slotsim.sim.gate.base import Sides
from slotsim.sim.hunks.guilt import Hunks, with_guilty
from slotsim.sim.novelty import likeness
from slotsim.sim.novelty.echoes import HAS, BaseRuns
from slotsim.sim.novelty.listing import Listing
from slotsim.sim.novelty.oracle import Contrast
from slotsim.sim.project import Project
from slotsim.sim.results import Finding, Result, leading
from slotsim.sim.search.campaign import Discovery, Standing
from slotsim.sim.search.shrink import shrink
from slotsim.sim.search.trials import states_of, try_each
from slotsim.sim.workers.protocol import Workers

MOST_EXAMINED = 3
"""In a search, later findings like these are not shrunk if the base is seen to have their fault."""
NEAR_IN_A_BROAD_SEARCH = 48
RECENT_RUNS = 1000
WIDER_FACTOR = 3
WIDER_CHANCE = 0.001
"""How seldom a fault that has only moved may look as lopsided as one that is called wider."""
_OTHER_TIMING = "the base has it too, with other timing"
_LEAST_MOVED = math.ceil(-math.log2(WIDER_CHANCE))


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
        self._new: set[Hashable] = set()
        self._moved: Counter[Hashable] = Counter()
        self._recent: deque[tuple[Scenario, Sequence[Finding]]] = deque(maxlen=RECENT_RUNS)

    def rule(self, found: Discovery) -> None:
        on_base = self._base.run(found.scenario)
        self._name_again(found)
        key = likeness.identity(found.finding)
        if on_base and likeness.has_failure(on_base, found.result, found.finding):
            found.standing, found.why = "inherited", "the base fails in the same way"
        elif self._is_accepted(found.finding, on_base):
            found.standing = "known"
        elif self._recent and (key in self._new or self._is_fixed(found.finding, on_base)):
            found.standing, found.why = "new", _difference(on_base)
        elif self._recent and self._is_surely_old(found, key):
            found.standing, found.why = "inherited", _OTHER_TIMING
            self._note_moved(found, key)
        else:
            self._examine(found, on_base)
            if found.standing == "inherited":
                self._note_moved(found, key)
        if found.standing == "new":
            self._new |= {key, likeness.identity(found.finding)}

    def explain(self, found: Discovery) -> None:
        if found.finding.guilty is not None:
            return
        nearby = [] if found.finding.station is None else self._base.neighbours_of(found.scenario)
        plain = found.finding
        guilty = self._hunks.guilty(found, nearby, is_in_a_search=bool(self._recent))
        found.finding = with_guilty(plain, guilty)
        findings = (found.finding if each == plain else each for each in found.result.findings)
        found.result = replace(found.result, findings=tuple(findings))

    def is_inherited(self, scenario: Scenario, result: Result, finding: Finding) -> bool:
        on_base = self._base.run(scenario)
        return on_base is not None and likeness.has_failure(on_base, result, finding)

    def see(self, scenario: Scenario, result: Result) -> None:
        self._recent.append((scenario, leading(result.findings)))

    def is_newly_refused(self, scenario: Scenario) -> bool:
        """A base that breaks on it, where the change refuses it in words, did not run it either."""
        return self._on_base(scenario) is not None

    def listing(self, workers: Workers, info: Info) -> Listing:
        """The base says which faults there were to fix."""
        gone = [
            fault for fault in self.faults if self._base.states_on_change[fault.name] == "fixed"
        ]
        before = states_of(self._base.workers(), gone)
        fixed = (each.name for each in gone if not each.is_published or before[each.name] in HAS)
        return Listing(tuple(fixed))

    @property
    def rules(self) -> object:
        return super().rules, self._sides.base, self.comparison

    def _on_base(self, scenario: Scenario) -> Result | None:
        """A scenario that is trouble there shows nothing, and is no error."""
        (result,) = self._base.run_all([scenario])
        return result

    def _name_again(self, found: Discovery) -> None:
        """The run was not tested for a listed fault whose witness fails only on the base."""
        if found.finding.name or found.hangs:
            return
        faults = self._base.vouched_faults
        if any(fault.is_vouched_for for fault in faults):
            (trial,) = try_each(self._change(), [found.scenario], faults)
            if trial.result and (
                named := likeness.with_cause(found.finding, trial.result.findings)
            ):
                found.finding, found.result = named, trial.result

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
        return base.has_listed(found.finding) or base.echoes_in(
            base.neighbours_of(found.scenario), found.finding
        )

    def _examine(self, found: Discovery, on_base: Result | None) -> None:
        """Lengths and settings can shrink into those of an old fault, so both stages are judged."""
        found.standing, found.why = "new", _difference(on_base)
        if found.hangs or found.finding.kind == "sync":
            return  # Each try of a hang costs its whole limit, and timing moves no sync.
        make_smaller = functools.partial(
            shrink, self._change(), found, self._held, self.keeps, faults=self._base.vouched_faults
        )
        make_smaller(passes=DELETIONS)
        if self._recent and self._sides.comparison.is_broad:
            # There are many findings to judge, and those that are new are shrunk after the search.
            found.shrunk = False
            found.standing, found.why = self._judge(found, most_near=NEAR_IN_A_BROAD_SEARCH)
            return
        deleted = copy.copy(found)
        make_smaller()
        found.standing, found.why = self._judge(found)
        if found.standing == "inherited" and found.scenario != deleted.scenario:
            standing, why = self._judge(deleted, may_be_lone=False)
            if standing == "new":
                found.standing, found.why = standing, why
                found.finding, found.scenario = deleted.finding, deleted.scenario
                found.result = deleted.result

    def _judge(
        self, found: Discovery, *, may_be_lone: bool = True, most_near: int | None = None
    ) -> tuple[Standing, str]:
        on_base = self._base.run(found.scenario)
        if on_base and likeness.is_worse(found.result, found.finding, on_base):
            return "new", "the base fails in the same step, but less badly"
        requests = sum(isinstance(event, Submit) for event in found.scenario.events)
        # A lone request races with nobody, so if the base serves it, timing is not the reason.
        is_lone = may_be_lone and requests == 1 and on_base is not None and not on_base.findings
        if self._base.has_listed(found.finding) and not is_lone:
            return "inherited", _OTHER_TIMING
        near = self._base.neighbours_of(found.scenario)[:most_near]
        if self._base.echoes_in(near, found.finding):
            return "inherited", "the base fails alike on a nearby scenario"
        return "new", f"{_difference(on_base)}, and none of {len(near)} like it fails so there"

    def _note_moved(self, found: Discovery, key: Hashable) -> None:
        """Timing moves a fault in both directions. If it only ever comes, it has grown."""
        self._moved[key] += 1
        rounds, rest = divmod(self._moved[key], _LEAST_MOVED)
        if rest or rounds.bit_count() != 1 or not self._recent:
            return
        tally: Counter[tuple[bool, bool]] = Counter()
        results = self._base.run_all([scenario for scenario, _ in self._recent])
        for (_, ours), on_base in zip(self._recent, results, strict=True):
            here = any(likeness.identity(each) == key for each in ours)
            tally[here, bool(self._base.echo_of(found.finding, on_base))] += on_base is not None
        gained, lost, shared = tally[True, False], tally[False, True], tally[True, True]
        chance = sum(math.comb(gained + lost, n) for n in range(lost + 1)) / 2 ** (gained + lost)
        if gained + shared >= WIDER_FACTOR * (lost + shared) and chance <= WIDER_CHANCE:
            found.standing = "new"
            found.why = (
                f"the base has this fault, but the change makes it much wider: {gained + shared} "
                f"of {tally.total()} scenarios show it, against {lost + shared} on the base"
            )


def _difference(on_base: Result | None) -> str:
    if on_base is None:
        return "the base cannot run this scenario"
    if all(finding.kind == "sync" for finding in on_base.findings):
        return "the base passes this scenario"
    return "the base fails this scenario only later or in another way"

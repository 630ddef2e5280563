"""Rule on findings by what another version of the engine, the base, does.

the base fails this scenario in the same way, and no later          inherited
otherwise shrink it, for as long as the base lacks the failure:
  the base fails in the same step, but less badly                   new
  it is a listed fault that the base has, met by several requests   inherited: timing
  the base fails alike on one of its neighbours                     inherited: timing
  neither                                                           new
an old fault keeps coming where the base passes, and not the reverse    new: much wider
"""

import functools
import math
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator, Sequence

from msgspec.structs import replace

from slotsim.backend.protocol import Info
from slotsim.errors import SlotsimError
from slotsim.scenarios.events import Submit
from slotsim.scenarios.generate.neighbours import neighbours
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.gate.base import Sides
from slotsim.sim.novelty import likeness
from slotsim.sim.novelty.listing import Listing
from slotsim.sim.novelty.oracle import Contrast
from slotsim.sim.novelty.witnesses import State
from slotsim.sim.project import Project
from slotsim.sim.results import Finding, Result, leading
from slotsim.sim.search.campaign import Discovery
from slotsim.sim.search.plan import space_for
from slotsim.sim.search.shrink import shrink
from slotsim.sim.search.trials import states_of, try_each
from slotsim.sim.workers.protocol import Workers

MOST_EXAMINED = 3
"""In a search, later findings like these are only counted, towards the test for a wider fault."""
RECENT_RUNS = 1000
WIDER_FACTOR = 3
WIDER_CHANCE = 0.001
"""How seldom a fault that has only moved may look as lopsided as one that is called wider."""
_HAS = ("present", "unrecognised")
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
        self._change, self._base = change, base
        self._held = space or Space()
        self._new: set[Hashable] = set()
        self._moved: Counter[Hashable] = Counter()
        self._recent: deque[tuple[Scenario, Sequence[Finding]]] = deque(maxlen=RECENT_RUNS)

    def rule(self, found: Discovery) -> None:
        on_base = self._on_base(found.scenario)
        key = likeness.identity(found.finding)
        if on_base and likeness.has_failure(on_base, found.result, found.finding):
            found.standing, found.why = "inherited", "the base fails in the same way"
        elif self._is_accepted(found.finding):
            found.standing = "known"
        elif key in self._new:
            found.standing, found.why = "new", _difference(on_base)
        elif self._recent and self._moved[key] >= MOST_EXAMINED:
            found.standing, found.why = "inherited", "the base has it too, with other timing"
            self._note_moved(found, key)
        else:
            self._examine(found, on_base)
            if found.standing == "inherited":
                self._note_moved(found, key)
        if found.standing == "new":
            self._new |= {key, likeness.identity(found.finding)}

    def is_inherited(self, scenario: Scenario, result: Result, finding: Finding) -> bool:
        on_base = self._on_base(scenario)
        return on_base is not None and likeness.has_failure(on_base, result, finding)

    def see(self, scenario: Scenario, result: Result) -> None:
        self._recent.append((scenario, leading(result.findings)))

    def is_newly_refused(self, scenario: Scenario) -> bool:
        return self._on_base(scenario) is not None

    def listing(self, workers: Workers, info: Info) -> Listing:
        """The base says which faults there were to fix."""
        gone = [fault for fault in self.faults if self._states_on_change[fault.name] == "fixed"]
        before = states_of(self._base(), gone)
        fixed = (each.name for each in gone if not each.is_published or before[each.name] in _HAS)
        return Listing(tuple(fixed))

    @property
    def rules(self) -> object:
        return super().rules, self._sides.base, self.comparison

    def _is_accepted(self, finding: Finding) -> bool:
        """A list can accept what the base lacks, but four keys would accept any such bug."""
        if finding.kind == "sync":
            return self.excuses(finding)
        return self.allows_by_name(finding) and not self._base_has(finding)

    def _examine(self, found: Discovery, on_base: Result | None) -> None:
        found.standing, found.why = "new", _difference(on_base)
        if found.hangs or found.finding.kind == "sync":
            return  # Each try of a hang costs its whole limit, and timing moves no sync.
        shrink(self._change(), found, self._held, self.keeps, faults=self.faults)
        on_base = self._on_base(found.scenario)
        if on_base and likeness.is_worse(found.result, found.finding, on_base):
            found.why = "the base fails in the same step, but less badly"
            return
        requests = sum(isinstance(event, Submit) for event in found.scenario.events)
        # A lone request races with nobody, so if the base serves it, timing is not the reason.
        is_lone = requests == 1 and on_base is not None and not on_base.findings
        if self._base_has(found.finding) and not is_lone:
            found.standing, found.why = "inherited", "the base has it too, with other timing"
            return
        near = neighbours(found.scenario, space_for(self._base(), self._held))
        if any(self._is_echo(found.finding, result) for result in self._all_on_base(near)):
            found.standing, found.why = "inherited", "the base fails alike on a nearby scenario"
        else:
            found.why = f"{_difference(on_base)}, and none of {len(near)} like it fails so there"

    def _is_echo(self, finding: Finding, on_base: Result | None) -> bool:
        """A look-alike on the base is another fault if it has a cure that left ours standing."""
        for theirs in leading(on_base.findings) if on_base else ():
            if finding.name and theirs.name:
                return finding.name == theirs.name
            if likeness.is_alike(finding, theirs):
                return not theirs.name or self._states_on_change[theirs.name] != "present"
        return False

    def _note_moved(self, found: Discovery, key: Hashable) -> None:
        """Timing moves a fault in both directions. If it only ever comes, it has grown."""
        self._moved[key] += 1
        rounds, rest = divmod(self._moved[key], _LEAST_MOVED)
        if rest or rounds.bit_count() != 1 or not self._recent:
            return
        tally: Counter[tuple[bool, bool]] = Counter()
        results = self._all_on_base([scenario for scenario, _ in self._recent])
        for (_, ours), on_base in zip(self._recent, results, strict=True):
            here = any(likeness.identity(each) == key for each in ours)
            tally[here, self._is_echo(found.finding, on_base)] += on_base is not None
        gained, lost, shared = tally[True, False], tally[False, True], tally[True, True]
        chance = sum(math.comb(gained + lost, n) for n in range(lost + 1)) / 2 ** (gained + lost)
        if gained + shared >= WIDER_FACTOR * (lost + shared) and chance <= WIDER_CHANCE:
            found.standing = "new"
            found.why = (
                f"the base has this fault, but the change makes it much wider: {gained + shared} "
                f"of {tally.total()} scenarios show it, against {lost + shared} on the base"
            )

    def _base_has(self, finding: Finding) -> bool:
        return self._states_on_base.get(finding.name or "") in _HAS

    @functools.cached_property
    def _states_on_base(self) -> dict[str, State]:
        return states_of(self._base(), self.faults)

    @functools.cached_property
    def _states_on_change(self) -> dict[str, State]:
        return states_of(self._change(), self.faults)

    def _on_base(self, scenario: Scenario) -> Result | None:
        """None if the base will not start with its settings."""
        (result,) = self._all_on_base([scenario], named=False)
        return result

    def _all_on_base(
        self, scenarios: Sequence[Scenario], *, named: bool = True
    ) -> Iterator[Result | None]:
        workers = self._base()
        cores = ("python",) if self._sides.python_core_only else workers.features.tree_cores
        plain = [
            each
            if each.sim.tree_core in cores
            else replace(each, sim=replace(each.sim, tree_core="python"))
            for each in scenarios
        ]
        for trial in try_each(workers, plain, self.faults if named else ()):
            if trial.trouble is not None and not named:
                raise SlotsimError(
                    f"on the base, {self._sides.comparison.base.name}: {trial.trouble}"
                )
            yield trial.result


def _difference(on_base: Result | None) -> str:
    if on_base is None:
        return "the base cannot run this scenario"
    if all(finding.kind == "sync" for finding in on_base.findings):
        return "the base passes this scenario"
    return "the base fails this scenario only later or in another way"

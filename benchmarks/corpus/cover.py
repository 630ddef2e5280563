"""Choose few and cheap runs that between them reach what many did."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from slotsim.scenarios.generate.scenarios import with_events
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.search.marks import EFFECT_WEIGHT, cost_of
from slotsim.sim.search.trials import Trial


class Candidate(NamedTuple):
    scenario: Scenario
    cost: int
    marks: int
    """A bit for each, at its place in the pool."""


class Pool:
    """The clean runs so far."""

    def __init__(self) -> None:
        self.candidates: list[Candidate] = []
        self.places: dict[int, int] = {}
        self.branches: set[int] = set()
        self._weighing: defaultdict[int, int] = defaultdict(int)
        """The bits of the marks that have each weight."""

    def add(self, scenario: Scenario, trial: Trial) -> bool:
        """Whether the run was clean, and so is taken."""
        result = trial.result
        if result is None or result.findings or result.risks:
            return False
        for mark in sorted(trial.marks.keys() - self.places.keys()):
            self._weighing[trial.marks[mark]] |= 1 << len(self.places)
            self.places[mark] = len(self.places)
        self.branches |= trial.branches
        self.candidates.append(
            Candidate(scenario, cost_of(scenario, result), self.bits(trial.marks))
        )
        return True

    def bits(self, marks: Iterable[int]) -> int:
        return sum(1 << self.places[mark] for mark in marks)

    def cover(self, extra_cost: int) -> list[Candidate]:
        """All branches and heavy marks, and as many others as that cost allows, the best first."""
        heavy = sum(bits for weight, bits in self._weighing.items() if weight >= EFFECT_WEIGHT)
        wanted, everything = self.bits(self.branches) | heavy, (1 << len(self.places)) - 1
        needed = list(self.greedy(self.candidates, wanted))
        for each in needed[::-1]:  # Those that were chosen after it may have all that it has.
            if not wanted & ~_union(other for other in needed if other is not each):
                needed.remove(each)
        for each in self.greedy(self.candidates, everything & ~_union(needed)):
            if (extra_cost := extra_cost - each.cost) < 0:
                break
            needed.append(each)
        return list(self.greedy(needed, everything))

    def greedy(self, candidates: list[Candidate], wanted: int) -> Iterator[Candidate]:
        """Each time the one that adds most of the wanted marks for its cost."""

        def gain(each: Candidate) -> float:
            new = each.marks & wanted
            weighed = (weight * (new & bits).bit_count() for weight, bits in self._weighing.items())
            return sum(weighed) / each.cost

        while candidates := [each for each in candidates if each.marks & wanted]:
            yield (best := max(candidates, key=gain))
            wanted &= ~best.marks


def shorter(scenario: Scenario) -> list[Scenario]:
    """Its two halves. What it alone reaches often takes only a few of its events."""
    events, half = scenario.events, len(scenario.events) // 2
    parts = (events[:half], events[half:]) if half > 1 else ()
    return [each for part in parts if (each := with_events(scenario, part)).events]


def _union(candidates: Iterable[Candidate]) -> int:
    marks = 0
    for each in candidates:
        marks |= each.marks
    return marks

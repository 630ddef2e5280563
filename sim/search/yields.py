"""Work out which scenarios and which features still yield, for what they cost.

A mark is worth its weight divided by the runs that have reached it. That worth goes to the cheapest
kept scenario that has it, and to the features which all of those runs had. So a feature earns runs
for the code that needs it, and loses them as that code becomes familiar.

All sums are of whole numbers, which come out the same on every machine.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import Struct

from slotsim.sim.search.marks import BRANCH_WEIGHT

_ONE = 1 << 32
_MOST_LEADS = 256
_COMMON_HITS, _COMMON_SHARE = 32, 3
"""A mark that this many runs have reached, and one in three, is no longer counted."""
_RARE_HITS = 8
_KEPT_PER_WEIGHT = 8
_NO_HOLDER = -1


class Leads(Struct, frozen=True):
    """What is worth more runs, each with its weight."""

    scenarios: tuple[tuple[int, int], ...] = ()
    """By their indices among the kept."""
    features: tuple[tuple[tuple[str, ...], int], ...] = ()
    """Those that go together."""


class _Mark(Struct, array_like=True, gc=False):
    weight: int
    needs: int
    """A bit for each feature that all of its runs had."""
    hits: int = 0
    spent: int = 0
    """The cost of those runs."""
    holder: int = _NO_HOLDER


class Yields(Struct):
    runs: int = 0
    marks: dict[int, _Mark] = {}
    common: set[int] = set()
    bits: dict[str, int] = {}
    """The place of each feature."""
    costs: dict[int, int] = {}
    """Of the kept scenarios that have held a mark."""
    tries: dict[int, int] = {}
    """How many runs each has been given, in parts of `_ONE`. Else one whose marks no variation
    reaches again would be tried for ever."""

    def see(self, marks: Mapping[int, int], features: Iterable[str], cost: int) -> None:
        self.runs += 1
        had = sum(1 << self.bits.setdefault(each, len(self.bits)) for each in sorted(features))
        common_hits = max(_COMMON_HITS, self.runs // _COMMON_SHARE)
        for number in marks.keys() - self.common:
            if (mark := self.marks.get(number)) is None:
                mark = self.marks[number] = _Mark(marks[number], had)
            mark.hits += 1
            mark.spent += cost
            mark.needs &= had
            if mark.hits > common_hits:
                self.common.add(number)
                del self.marks[number]

    def offer(self, index: int, marks: Mapping[int, int], cost: int) -> bool:
        """Whether to keep a run that was just seen, for marks with no holder or a much dearer one.

        A new branch is always enough. Of the lighter marks it takes more as more runs are kept,
        since their combinations never run out.
        """
        counted = (self.marks[number] for number in marks.keys() - self.common)
        cheaper = [mark for mark in counted if cost < self.costs.get(mark.holder, math.inf)]
        new = [mark.weight for mark in cheaper if mark.holder == _NO_HOLDER]
        saved = sum(
            mark.weight
            for mark in cheaper
            if mark.hits <= _RARE_HITS and 2 * cost < self.costs.get(mark.holder, 0)
        )
        if max(new, default=0) < BRANCH_WEIGHT and sum(new) + saved <= index // _KEPT_PER_WEIGHT:
            return False
        self.costs[index] = cost
        for mark in cheaper:
            mark.holder = index
        return True

    def leads(self, runs: int) -> Leads:
        """For the next so many runs that follow a lead."""
        scenarios: Counter[int] = Counter()
        needs: Counter[int] = Counter()
        for mark in self.marks.values():
            if mark.holder != _NO_HOLDER:
                worth = _ONE * mark.weight // (mark.hits + self.tries.get(mark.holder, 0) // _ONE)
                scenarios[mark.holder] += worth // self.costs[mark.holder]
                needs[mark.needs] += worth * mark.hits // mark.spent
        best = _best(scenarios)
        total = sum(weight for _, weight in best)
        for index, weight in best:
            self.tries[index] = self.tries.get(index, 0) + _ONE * runs * weight // total
        return Leads(best, tuple((self._named(bits), weight) for bits, weight in _best(needs)))

    def _named(self, bits: int) -> tuple[str, ...]:
        return tuple(name for name, place in self.bits.items() if bits >> place & 1)


def _best(weights: Counter[int]) -> tuple[tuple[int, int], ...]:
    """Ties go by the key, since the order in which a set gives its marks is not to matter."""
    return tuple(sorted((+weights).items(), key=lambda each: (-each[1], each[0]))[:_MOST_LEADS])

"""Find a smallest set of hunks whose undoing cures. It knows of runs only through `undo`.

Most changes have one guilty hunk, in a function that ran, and a try of that costs one run. Only
if none is found so does the engine have to be imported afresh, for each try of delta debugging.
"""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator, Sequence, Set
from typing import NamedTuple

from slotsim.sim.hunks.diff import Piece, words_in
from slotsim.sim.hunks.places import function_of, parses
from slotsim.sim.hunks.ranking import Ranked, Unit, is_support
from slotsim.sim.hunks.versions import Bound

MOST_SINGLES = 50
MOST_RIVALS = 12
"""Among so many of the likeliest hunks, the search goes on for others that cure it alone."""
MOST_HALVED = 200
"""Delta debugging cannot get through more hunks than this within its imports."""
MOST_REPAIRS = 3
_SUSPECT_COUNTS = (1, 2, 4)
"""In a change too large for that, so many suspects' functions are undone whole."""
_MOST_GROUPS = 10
_MOST_NEEDED = 20
_MOST_NEIGHBOURS = 4


class Outcome(NamedTuple):
    is_cured: bool
    error: str = ""
    """How the engine broke instead, if it did in a new way."""


def is_vast(ranked: Ranked) -> bool:
    return len(ranked.ran) + len(ranked.outer) + len(ranked.rest) > MOST_HALVED


class Search:
    def __init__(
        self,
        ranked: Ranked,
        undo: Callable[[Set[Piece]], Outcome],
        is_live: Callable[[Set[Piece]], bool],
    ) -> None:
        self.cure: list[Unit] = []
        """The smallest so far. It stands if a `Bound` is raised."""
        self.rivals: list[Unit] = []
        """The others that cure it alone."""
        self._ranked, self._undo, self._is_live = ranked, undo, is_live
        self._units = [*ranked.ran, *ranked.outer, *ranked.rest]
        self._outcomes: dict[Unit, Outcome] = {}

    def run(self) -> None:
        live = [unit for unit in self._ranked.ran if self._is_live(unit)]
        for index, unit in enumerate(live[:MOST_SINGLES]):
            if self._outcome([unit]).is_cured:
                self.cure = [unit]
                self._find_rivals(live[index + 1 : MOST_RIVALS])
                return
        self.cure = next(filter(None, map(self._curing, self._starts(live))), [])
        if not self.cure and is_vast(self._ranked):
            raise Bound("the likeliest did not cure it, and the rest are too many to try")
        self._shrink()

    def _find_rivals(self, units: list[Unit]) -> None:
        with contextlib.suppress(Bound):  # The cure is as small as can be, whatever these do.
            self.rivals.extend(unit for unit in units if self._outcome([unit]).is_cured)

    def _starts(self, live: list[Unit]) -> Iterator[list[Unit]]:
        """Ever wider sets to undo, the cheap ones first."""
        ran, outer, _, suspected = self._ranked
        by_function: dict[object, list[Unit]] = {}
        for unit in ran:
            piece = min(unit, key=lambda each: (each.source.file.path, each.new.start))
            by_function.setdefault((piece.source, function_of(piece)), []).append(unit)
        groups = [group for group in by_function.values() if len(group) > 1][:_MOST_GROUPS]
        for group in (*groups, live):
            if group and self._is_live(_joined(group)) and self._outcome(group).is_cured:
                yield group
        if is_vast(self._ranked):
            yield from ([*itertools.chain(*suspected[:count])] for count in _SUSPECT_COUNTS)
        else:
            broken = (unit for unit in live[:MOST_SINGLES] if self._needed([unit]))
            yield from ([unit] for unit in itertools.islice(broken, MOST_REPAIRS))
            yield [unit for unit in (*ran, *outer) if unit not in live]
            yield [*ran, *outer]
            yield self._units

    def _shrink(self) -> None:
        """Delta debugging: try parts and their complements, in ever finer cuts."""
        part_count = 2
        while len(cure := self.cure) > 1:
            cuts = [len(cure) * index // part_count for index in range(part_count + 1)]
            parts = [cure[start:end] for start, end in itertools.pairwise(cuts)]
            rests = [[unit for unit in cure if unit not in part] for part in reversed(parts)]
            tried = (self._curing(each, within=cure) for each in (*parts, *rests))
            if smaller := next(filter(None, tried), None):
                self.cure, part_count = smaller, 2
            elif part_count == len(cure):
                return
            else:
                part_count = min(2 * part_count, len(cure))

    def _curing(self, units: list[Unit], within: Sequence[Unit] = ()) -> list[Unit]:
        """These with the hunks that they need, if that cures. With `within`, a part of that."""
        for _ in range(MOST_REPAIRS + 1):
            if not units or len(units) == len(within):
                break
            if self._outcome(units).is_cured:
                return units
            if not (needed := [each for each in self._needed(units) if each in (within or [each])]):
                break
            units = [*units, *needed]
        return []

    def _needed(self, units: list[Unit]) -> list[Unit]:
        """What else has to be undone with these, going by how the engine broke without it."""
        others = [unit for unit in self._units if unit not in units]
        if not self._is_live(_joined(units)) and (unparsed := _unparsed(_joined(units))):
            near = sorted((_gap(unit, unparsed), index) for index, unit in enumerate(others))
            return [others[index] for gap, index in near[:_MOST_NEIGHBOURS] if gap == near[0][0]]
        quoted = re.findall(r"'([\w.]+)'|\b(\w+)\(\)", self._outcome(units).error)
        names = set(words_in(itertools.chain(*quoted)))
        ours = {word for piece in _joined(units) for word in piece.words}
        names = names & ours or names
        needed = [unit for unit in others if any(piece.words & names for piece in unit)]
        if len(needed) <= _MOST_NEEDED:
            return needed
        files = {piece.source for piece in _joined(units)}  # It is a common word.
        return [unit for unit in needed if all(p.source in files and is_support(p) for p in unit)]

    def _outcome(self, units: Sequence[Unit]) -> Outcome:
        undone = _joined(units)
        if undone not in self._outcomes:
            is_python = self._is_live(undone) or not _unparsed(undone)
            self._outcomes[undone] = self._undo(undone) if is_python else Outcome(False)
        return self._outcomes[undone]


def _joined(units: Sequence[Unit]) -> Unit:
    return frozenset().union(*units)


def _unparsed(undone: Unit) -> list[Piece]:
    """Those in files that are no longer Python, as when one end of a `try` is undone."""
    sources = {piece.source for piece in undone}
    broken = {source for source in sources if not parses(source.undone(undone) or "")}
    return [piece for piece in undone if piece.source in broken]


def _gap(unit: Unit, others: Sequence[Piece]) -> float:
    pairs = ((one, other) for one in unit for other in others if one.source is other.source)
    return min((abs(one.new.start - other.new.start) for one, other in pairs), default=float("inf"))

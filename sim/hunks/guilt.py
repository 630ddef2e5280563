"""Give a new finding the hunks of the change that bring it."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence, Set

from msgspec.structs import replace

from slotsim.errors import SlotsimError
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.gate.base import Sides
from slotsim.sim.hunks.cures import OnBase, outcome_of, still_failing
from slotsim.sim.hunks.diff import Piece, Source
from slotsim.sim.hunks.jobs import Reach, reach_of
from slotsim.sim.hunks.places import function_of, line_of
from slotsim.sim.hunks.ranking import Unit, is_support, ranked
from slotsim.sim.hunks.records import Guilty, Hunk
from slotsim.sim.hunks.search import Outcome, Search, is_vast
from slotsim.sim.hunks.versions import Bound, Versions
from slotsim.sim.limits import time_limit_s
from slotsim.sim.results import Finding, Suspect
from slotsim.sim.search.campaign import Discovery
from slotsim.sim.workers.protocol import Job, Lost, Workers, call

MOST_SHOWN = 8
NEARBY_RUNS = 24
MOST_STARTS = 12
"""Of the engine, for all the findings of a search together, or for one that was run by itself."""
MOST_STARTS_IF_VAST = 2
"""Among thousands of hunks, as between two releases, a start seldom leads to the guilty one."""
_SLOWDOWN = 10
"""How many times as long a step may take while its lines are traced."""


class Hunks:
    """The hunks of one change."""

    def __init__(self, sides: Sides, change: Callable[[], Workers], on_base: OnBase) -> None:
        self._sides, self._change, self._on_base = sides, change, on_base
        self._starts = 0

    @functools.cached_property
    def _sources(self) -> list[Source]:
        return [Source(file) for file in self._sides.files]

    def guilty(
        self, found: Discovery, nearby: Sequence[Scenario], *, is_in_a_search: bool = False
    ) -> Guilty | None:
        """None where the two sides have the same code."""
        if not (total := sum(len(source.pieces) for source in self._sources)):
            return None
        finding, reach = found.finding, self._reach(found)
        order = ranked(self._sources, reach, finding)
        starts = MOST_STARTS_IF_VAST if is_vast(order) else MOST_STARTS
        starts -= self._starts * is_in_a_search
        versions = Versions(self._sides.change, self._change(), reach.modules, starts)
        cases = [(found.scenario, found.result, self._on_base(found.scenario))]

        def undo(pieces: Set[Piece]) -> Outcome:
            with versions.without(pieces) as run:
                outcomes = (
                    outcome_of(run(each), finding, ours, base) for each, ours, base in cases
                )
                return next((each for each in outcomes if not each.is_cured), Outcome(True))

        search, stopped, doubt = Search(order, undo, versions.is_live), "", ""
        try:
            search.run()
        except Bound as bound:
            stopped = str(bound)
        cure = frozenset().union(*search.cure)
        if cure and len(cure) < total and not stopped:
            with contextlib.suppress(Bound):
                with versions.without(cure) as run:
                    other = still_failing(nearby[:NEARBY_RUNS], run, self._on_base, finding)
                if other is not None:
                    doubt = "a nearby scenario fails alike with that undone"
                    cases.append((*other, self._on_base(other[0])))
                    again = Search(order, undo, versions.is_live)
                    again.run()
                    search, doubt = (again, "") if again.cure else (search, doubt)
        self._starts += versions.starts
        pieces = list(_in_order(search.cure))
        if not (pieces or stopped):
            doubt = "with all of them undone it fails still, or in another way"
        return Guilty(
            outcome="bound" if stopped else "found" if pieces else "none",
            hunks=tuple(map(_hunk, pieces[:MOST_SHOWN])),
            count=len(pieces),
            total=total,
            tries=versions.tries,
            why=stopped or doubt,
            rivals=tuple(_hunk(next(_in_order([unit]))) for unit in search.rivals),
        )

    def _reach(self, found: Discovery) -> Reach:
        """Nothing is known of a run that hangs or dies."""
        if found.finding.station is None:
            return Reach()
        work = functools.partial(
            reach_of, {file.path for file in self._sides.files}, found.scenario
        )
        with contextlib.suppress(SlotsimError):
            reach = call(self._change(), Job(work, _SLOWDOWN * time_limit_s(found.scenario)))
            return Reach() if isinstance(reach, Lost) else reach
        return Reach()


def with_guilty(finding: Finding, guilty: Guilty | None) -> Finding:
    """The hunks that cure it also lead its suspects."""
    if guilty is None or guilty.outcome != "found":
        return replace(finding, guilty=guilty)
    alone = "undoing this hunk cures the scenario"
    why = alone if guilty.count == 1 else f"{alone}, with {guilty.count - 1:,} more undone"
    reasons = [(hunk, why) for hunk in guilty.hunks] + [(h, f"{alone} too") for h in guilty.rivals]
    places = [
        Suspect(site=hunk.site, function=hunk.function or "<module>", why=why)
        for hunk, why in reasons
    ]
    places += [each for each in finding.suspects if all(each.site != one.site for one in places)]
    # With a rival or a doubt, the undoing may only have switched the faulty code off.
    is_proven = not (guilty.rivals or guilty.why)
    suspects = (replace(each, responsible=is_proven and not at) for at, each in enumerate(places))
    return replace(finding, guilty=guilty, suspects=tuple(suspects))


def _in_order(units: Sequence[Unit]) -> Iterator[Piece]:
    places = (sorted(u, key=lambda each: (each.source.file.path, each.new.start)) for u in units)
    return iter(sorted((piece for unit in places for piece in unit), key=is_support))


def _hunk(piece: Piece) -> Hunk:
    function = function_of(piece)
    return Hunk(
        site=f"{piece.source.file.shown}:{line_of(piece)}",
        function=function and function.qualname.rpartition(".")[2],
        diff=piece.as_diff(),
    )

"""Steer a search towards what yields and what has changed, and away from what meets old faults.

Every few runs it takes a bearing from the runs merged so far. A run follows the last bearing
within its horizon, so the number of workers changes nothing.
"""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from msgspec import Struct, field

from slotsim.backend.probes import Statement
from slotsim.scenarios.generate.geometry import Geometry
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.traits import traits_of
from slotsim.sim.search.marks import Aim
from slotsim.sim.search.yields import Leads

_MOST_HOLDERS = 8
_RARE_PERCENT = 30
_CHANGED_WEIGHT = 12
_AIMED_PERCENT, _AIMED_PERCENT_OTHERWISE = 55, 30
"""The first holds while a changed line is reached, but seldom. Then variations do the most."""
_TELLING_RUNS = 8

Holder = tuple[int, str]
"""A kept scenario's index, and the request in it that reaches a goal."""


class Bearing(Struct, frozen=True):
    run: int = 0
    """How many runs had been merged when it was taken."""
    aimed_percent: int = 0
    aimed: tuple[tuple[Holder, int], ...] = ()
    """A weight for each holder of something rare in the changed code."""
    shunned: frozenset[str] = frozenset()
    """Pairs of traits with which at least half of the runs have ended at an old fault."""
    leads: Leads = field(default_factory=Leads)

    def shuns(self, scenario: Scenario, geometry: Geometry) -> bool:
        return bool(self.shunned) and not self.shunned.isdisjoint(_pairs_of(scenario, geometry))


class _Goal(Struct):
    weight: int
    hits: int = 0
    holders: list[Holder] = []


class Steering(Struct):
    bearings: list[Bearing] = []
    goals: dict[str, _Goal] = {}
    tried: dict[str, int] = {}
    ended: dict[str, int] = {}
    """By pair of traits, from the first old fault on."""

    def bearing_for(self, horizon: int) -> Bearing:
        return next((each for each in reversed(self.bearings) if each.run <= horizon), Bearing())

    def see_end(self, scenario: Scenario, geometry: Geometry, *, at_old_fault: bool) -> None:
        for pair in _pairs_of(scenario, geometry) if at_old_fault or self.ended else ():
            self.tried[pair] = self.tried.get(pair, 0) + 1
            if at_old_fault:
                self.ended[pair] = self.ended.get(pair, 0) + 1

    def see_aims(
        self, aims: Mapping[Aim, str], changed: Collection[Statement], index: int, *, is_clean: bool
    ) -> bool:
        """Whether to keep the scenario, at this index. A failing one must be the only way."""
        wanted = False
        for aim, request in aims.items():
            if weight := _weight(aim, is_changed=aim.statement in changed):
                goal = self.goals.setdefault(_key(aim), _Goal(weight))
                goal.hits += 1
                room = _MOST_HOLDERS if is_clean else weight == _CHANGED_WEIGHT
                if index >= 0 and len(goal.holders) < room:
                    goal.holders.append((index, request))
                    wanted = True
        return wanted

    def take_bearing(
        self, run: int, horizon: int, changed: Collection[Statement], leads: Leads
    ) -> None:
        """`horizon` is that of the next run to be merged, so no run can need an older bearing."""
        rare = {
            key: goal for key, goal in self.goals.items() if 100 * goal.hits < _RARE_PERCENT * run
        }
        aimed: Counter[Holder] = Counter()
        for goal in rare.values():
            for holder in goal.holders:
                aimed[holder] += 1 + 4096 * goal.weight // (goal.hits + 4) // len(goal.holders)
        is_seldom = any(_key(Aim(statement)) in rare for statement in changed)
        shunned = frozenset(
            pair
            for pair, ended in self.ended.items()
            if _TELLING_RUNS <= self.tried[pair] <= 2 * ended
        )
        percent = _AIMED_PERCENT if is_seldom else _AIMED_PERCENT_OTHERWISE
        oldest = self.bearing_for(horizon).run
        self.bearings = [each for each in self.bearings if each.run >= oldest]
        self.bearings.append(Bearing(run, percent, tuple(sorted(aimed.items())), shunned, leads))


def runs_between_bearings(run: int) -> int:
    """A long campaign learns less from each run, and has to save every bearing that is in use."""
    return 16 << (run // 1024).bit_length()


def _weight(aim: Aim, *, is_changed: bool) -> int:
    """What is not changed is in a changed function, and may lead to the change."""
    if aim.gap:
        width = abs(aim.gap[-1])
        return (8, 8, 3, 2, 2)[width] if is_changed else (6, 3, 0, 0, 0)[width]
    if aim.situation:
        return 2 * is_changed
    return _CHANGED_WEIGHT if is_changed else 2


def _key(aim: Aim) -> str:
    return f"{aim.statement}{aim.situation}{aim.gap}"


def _pairs_of(scenario: Scenario, geometry: Geometry) -> Iterator[str]:
    if scenario.sim.disaggregated:
        return iter(())  # These have so much in common that one frequent fault would shun them all.
    traits = traits_of(scenario, geometry)
    telling = {each for each in traits if each.partition("=")[0] in (*traits, "model")}
    words = sorted(telling | {event.do for event in scenario.events})
    return (f"{one} {other}" for one, other in itertools.combinations(words, 2))

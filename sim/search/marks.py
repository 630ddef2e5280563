"""What a run has reached, finely enough to tell a new path from an old one.

A mark is a number that is the same in every process. Its weight says how much it is worth to a
search that has seldom seen it.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from slotsim.backend.coverage import is_give_back
from slotsim.backend.probes import Statement
from slotsim.invariants.holds import Census
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.results import Moment, Result

Marks = dict[int, int]
"""Each with its weight."""

BRANCH_WEIGHT, SITUATION_WEIGHT = 16, 64
_STATE_WEIGHT, _WAY_WEIGHT = 4, 2
_STATE_SAMPLE = 16
"""A step takes hundreds of branches, mostly together. So beside the give-backs, only one in this
many is marked with each state."""
_GIVE_BACK_WEIGHT, _GIVE_BACK_STATE_WEIGHT = 256, 16
"""One branch in about sixty gives back, and most faults of ownership are at or near one."""
EFFECT_WEIGHT = 64
"""For a give-back in a step that freed ids of a pool, or unlocked some. Many calls have nothing to
give back, and to drop or repeat one of those shows nothing."""
_SHORT_SHARE = 16
"""A pool is short once no more than one id in this many is free."""
_USUAL_HOLDS = {("request", "exclusive"), ("request", "shared"), ("extra", "exclusive")}
_BUILD_STEPS = 40
"""To build a server takes about as long as this many steps."""


class Aim(Struct, frozen=True):
    """A probed statement ran. With a situation or a gap, it ran in that particular way."""

    statement: Statement
    situation: str = ""
    gap: tuple[int, ...] = ()
    """A comparison's column, and how far apart its sides were."""


def mark_of(text: str) -> int:
    """A checksum, since Python's own hash of a string differs between processes."""
    return zlib.crc32(text.encode("utf-8", "replace"))


def cost_of(scenario: Scenario, result: Result) -> int:
    """In steps. Measured time would make a search depend on the machine."""
    sim = scenario.sim
    return (_BUILD_STEPS * (1 + sim.disaggregated) + result.steps) * (1 + sim.compare_cores)


class Path:
    """Which kind of step followed which in a run, and in what state each branch ran."""

    def __init__(self, with_aims: bool) -> None:
        self.with_aims = with_aims
        self.aims: dict[Aim, str] = {}
        self.details: list[str] = []
        self.ran: set[Statement] = set()
        self._last: tuple[str, tuple[str, ...]] = ("", ())
        self._ways: set[tuple[object, ...]] = set()
        self._states: dict[str | None, frozenset[str]] = {}
        """How each server's last step left it."""
        self._branches_in: defaultdict[frozenset[str], set[int]] = defaultdict(set)
        self._levels: dict[tuple[str | None, str], int] = {}
        self._branches_that: defaultdict[str, set[int]] = defaultdict(set)
        """By what their steps did."""

    def see(self, moment: Moment) -> None:
        step = moment.step
        self.details.append(step.detail)
        kind = (step.station, step.variant)
        self._ways.add((self._last, kind))
        if step.reached:
            self._ways.add((kind, step.reached, _spare_states(moment)))
        self._last = kind
        self._branches_in[self._states.get(moment.server, frozenset())] |= moment.branches
        census = moment.census or Census(())
        self._states[moment.server] = frozenset(_states_in(census))
        for effect, level in _levels_in(census):
            if level > self._levels.get((moment.server, effect), level):
                self._branches_that[effect] |= moment.branches
            self._levels[moment.server, effect] = level
        if moment.number > 1:  # The first has the build's too, and some of those run only once.
            self.ran |= moment.ran
        if not self.with_aims:
            return
        aims = [Aim(ran, each) for ran in sorted(moment.ran) for each in ("", *step.reached)]
        aims += [Aim(statement, gap=tuple(gap)) for statement, *gap in sorted(moment.gaps)]
        for aim in aims:
            self.aims.setdefault(aim, step.requests[0] if step.requests else "")

    def marks(self, scenario: Scenario, result: Result) -> Marks:
        mode = f"{scenario.sim.model}{result.info.config.get('mamba_radix_cache_strategy', '')}"
        marks = {mark_of(f"{mode}{way}"): _WAY_WEIGHT for way in self._ways}
        marks |= {mark_of(situation): SITUATION_WEIGHT for situation in result.reached}
        by_state = defaultdict(set, {"": set[int]().union(*self._branches_in.values())})
        told = {each for each in by_state[""] if is_give_back(each) or _is_sampled(each)}
        for states, branches in self._branches_in.items():
            for state in states:
                by_state[state] |= branches & told
        for state, branches in by_state.items():
            # The checksum of no text is 0, so a branch in any state is its own mark.
            shift, weight = mark_of(state), _STATE_WEIGHT if state else BRANCH_WEIGHT
            heavy = _GIVE_BACK_STATE_WEIGHT if state else _GIVE_BACK_WEIGHT
            marks |= {each + shift: heavy if is_give_back(each) else weight for each in branches}
        for effect, branches in self._branches_that.items():
            shift = mark_of(effect)
            marks |= {each + shift: EFFECT_WEIGHT for each in filter(is_give_back, branches)}
        return marks


def _is_sampled(branch: int) -> bool:
    return (branch >> 1) % _STATE_SAMPLE == 0


def _states_in(census: Census) -> Iterator[str]:
    """Which pools are short, and what holds ids besides requests, such as a transfer in flight."""
    for pool in census.pools:
        if len(pool.free) <= pool.size // _SHORT_SHARE:
            yield f"short {pool.name}"
        for hold in pool.holds:
            if (hold.party, hold.mode) not in _USUAL_HOLDS and hold.mode != "pin":
                yield f"{hold.party} {hold.mode}"


def _levels_in(census: Census) -> Iterator[tuple[str, int]]:
    """What giving back can do to each pool, with a number that then rises."""
    for pool in census.pools:
        yield f"frees {pool.name}", len(pool.free)
        yield f"unlocks {pool.name}", -sum(lock.count for lock in pool.locks)


def _spare_states(moment: Moment) -> int:
    """How near the Mamba pool is to empty: 0, 1, or 2 for more."""
    for pool in moment.census.pools if moment.census else ():
        if pool.name == "mamba":
            return min(len(pool.free), 2)
    return 2

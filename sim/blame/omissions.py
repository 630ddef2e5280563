"""Clues to a free or an unlock that never ran. It has no line, but it leaves marks nearby."""

import ast
import functools
from collections.abc import Iterator
from types import CodeType

from slotsim.scenarios.events import on_device
from slotsim.sim.blame.clues import Clue
from slotsim.sim.blame.facts import (
    ENDS_A_HOLDER,
    brief,
    calls_in,
    facts_of,
    frees,
    gives_back,
    unlocks,
)
from slotsim.sim.blame.handovers import unbalanced
from slotsim.sim.blame.scene import Scene
from slotsim.sim.blame.trace import Act, Call
from slotsim.sim.blame.watch import Watch

ELSEWHERE = 0.3
"""What is left of a clue in code for another pool, or far from where the slot was let go."""

_OF_ALL_POOLS = ("kv", "req")
"""Engines use these pools' names for all of a request's memory too."""


def lacks_give_back(scene: Scene) -> bool:
    """Whether a free or an unlock is missing, as opposed to one too many."""
    if (watch := scene.watch) is None:
        return False
    if watch.subject.sort == "lock":
        return not watch.changes or watch.changes[-1].after.excess >= 0
    return scene.finding.kind not in ("content", "counter", "lock") and (
        not watch.changes or watch.changes[-1].after.excess <= 0
    )


def give_back_clues(scene: Scene, watch: Watch) -> Iterator[Clue]:
    gap, acts = _Gap(watch), scene.close_acts
    clues = [clue for act in acts for clue in gap.guard_clues(act)]
    for call in dict.fromkeys(act.call for act in acts):
        clues += [*gap.hand_clues(call), *gap.idle_clues(call)]
    return (clue._replace(weight=clue.weight * gap.bearing(clue.act)) for clue in clues)


class _Gap:
    """The search for the place of one missing give-back."""

    def __init__(self, watch: Watch) -> None:
        self._watch, self._pool = watch, on_device(watch.subject.pool)
        self._is_lock = watch.subject.sort == "lock"
        self._is_wanted = unlocks if self._is_lock else frees
        names = map(on_device, watch.pools)
        self._others = tuple(each for each in names if each not in _OF_ALL_POOLS)
        self._loss = next((change.act for change in unbalanced(watch)), None)
        stack = self._loss.stack() if self._loss else ()
        self._heights = {act.call: height for height, act in enumerate(stack)}
        """The calls that led to the loss, from the innermost."""

    def bearing(self, act: Act) -> float:
        """A give-back belongs near the loss, and in code for the same pool."""
        named = self._pools_of(act.call)
        is_ours = self._pool in named and self._pool not in _OF_ALL_POOLS
        share = 1.25 if is_ours else ELSEWHERE if self._is_for_another_pool(act.call) else 1.0
        if self._is_lock or self._loss is None or self._loss.step != act.step:
            return share
        shared = (self._heights[each.call] for each in act.stack() if each.call in self._heights)
        height = next(shared, len(self._heights))
        return share * max(ELSEWHERE, 0.85 ** max(height - 3, 0))

    def guard_clues(self, act: Act) -> Iterator[Clue]:
        skipped = (each for each, name in calls_in(act.untaken()) if self._is_wanted(name))
        if statement := next(skipped, None):
            why = f"{brief(act.statement)} was {str(act.entered_body).lower()}, so line "
            why += f"{statement.lineno} did not run: {brief(statement)}"
            yield Clue("guard", act, 0.3, why)

    def hand_clues(self, call: Call) -> Iterator[Clue]:
        watch = self._watch
        held, callees = watch.hands.get(call), _callees(call)
        if not held or self._hands_back(call) or any(map(self._takes_over, callees)):
            return
        if call in watch.given and not any(each in watch.given for each in callees):
            return  # It is another pool's allocator, and that pool has the same id.
        is_under = any(gives_back(act.call.name) for act in call.acts[-1].stack())
        is_owed = gives_back(call.name) or self._took_it(call, held)
        why = f"it has {watch.subject.name} in `{min(held)}`, and passes it to no free"
        yield Clue("hand", call.acts[-1], 0.9 if is_owed else 0.3 if is_under else 0.15, why)

    def idle_clues(self, call: Call) -> Iterator[Clue]:
        watch, last, callees = self._watch, call.acts[-1], _callees(call)
        if not call.has_returned or self._hands_back(call) or call.is_empty:
            return
        is_last = not any(map(self._leads_to_wanted, callees))
        if call in watch.given:
            if sum(each in watch.given for each in callees) > 1 and gives_back(call.name):
                why = f"it gives back other things, and not {watch.subject.name}"
                yield Clue("idle", last, 0.5, why)
        elif self._is_wanted(call.name):
            weight = 0.3 if not is_last else 0.6 if _may_have_had_nothing(call) else 1.0
            if _was_given_none(call):
                weight = 0.2
            elif self._is_lock and is_last:
                weight += 0.3
            why = "it is called to give something back, and gives nothing"
            yield Clue("idle", last, weight, why)
        elif self._is_lock and is_last and ENDS_A_HOLDER.search(call.name):
            why = "it lets a holder go, and releases no lock"
            yield Clue("idle", last, 0.7 if callees else 0.3, why)

    def _takes_over(self, call: Call) -> bool:
        """Whether it was given the slot to free."""
        is_free = gives_back(call.name) and not self._is_for_another_pool(call)
        return is_free and call in self._watch.hands and not self._hands_back(call)

    def _hands_back(self, call: Call) -> bool:
        """A helper of a free works the slots out, and leaves the rest to its caller."""
        is_helper = call.has_result and frees(call.name) and call not in self._watch.given
        return call in self._watch.returners or (is_helper and not self._is_lock)

    def _took_it(self, call: Call, held: set[str]) -> bool:
        """Whether the slot went into one of its locals as the last owner let go."""
        if self._loss is None or call not in self._heights:
            return False
        act = next(each for each in self._loss.stack() if each.call is call)
        own = held.difference(call.parameters)
        return bool(own if self._heights[call] < 2 else own & facts_of(act.statement).sets)

    def _leads_to_wanted(self, call: Call) -> bool:
        if self._is_wanted(call.name):
            return not self._hands_back(call)
        return gives_back(call.name) and any(map(self._leads_to_wanted, _callees(call)))

    def _is_for_another_pool(self, call: Call) -> bool:
        return bool(named := self._pools_of(call)) and self._pool not in named

    def _pools_of(self, call: Call) -> list[str]:
        return _pools_named(call.code, (self._pool, *self._others))


@functools.lru_cache(maxsize=4096)
def _pools_named(code: CodeType, pools: tuple[str, ...]) -> list[str]:
    """In the function's name, or failing that in its class's."""
    names = (code.co_name.lower(), code.co_qualname.lower())
    return next(filter(None, ([each for each in pools if each in name] for name in names)), [])


def _callees(call: Call) -> list[Call]:
    return [each for act in call.acts for each in act.callees]


def _was_given_none(call: Call) -> bool:
    """As the first argument after `self`."""
    return len(call.arguments) > 1 and call.arguments[1] is None


def _may_have_had_nothing(call: Call) -> bool:
    """Whether its last act was to find that there is nothing to do."""
    last = call.acts[-1].statement
    if isinstance(last, ast.Return):
        return len(call.acts) > 1 and call.acts[-2].entered_body
    return isinstance(last, ast.If | ast.For)

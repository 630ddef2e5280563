"""Clues from a free or an unlock that is called twice in a row with the very same arguments."""

import itertools
import operator
from collections.abc import Iterator

from slotsim.sim.blame.clues import Clue
from slotsim.sim.blame.facts import unlocks
from slotsim.sim.blame.scene import Scene
from slotsim.sim.blame.trace import Call


def repeat_clues(scene: Scene) -> Iterator[Clue]:
    for call in dict.fromkeys(act.call for act in scene.acts):
        give_backs = [each for act in call.acts for each in act.callees if _is_order(each)]
        for first, second in itertools.pairwise(give_backs):
            if second.caller and _is_same(first, second):
                why = f"it calls {second.name} a second time, with the same arguments"
                yield Clue("repeat", second.caller, 0.4 if _is_looped(first, second) else 1.5, why)


def _is_order(call: Call) -> bool:
    """As opposed to a question with such a name, as `free_pages` is, which anyone may ask twice."""
    return bool(call.arguments) and (unlocks(call.name) or not call.has_result)


def _is_looped(first: Call, second: Call) -> bool:
    """Then the fault is in whatever filled the list that the loop goes through."""
    one, other = first.caller, second.caller
    return bool(one and other and one is not other and one.statement is other.statement)


def _is_same(first: Call, second: Call) -> bool:
    return first.code is second.code and all(map(operator.is_, first.arguments, second.arguments))

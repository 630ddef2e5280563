"""Pick out of a turn's trail the test that keeps a request waiting.

A refusal is a verdict that climbs: one comparison says no, its function returns early, and so do
its callers. So each branch that skipped code is traced back to the test that decided it, and a
test scores for all the lines that were skipped on its account. Most early returns in an idle turn
only say that a feature is off or a queue is empty. An empty list is named only if nothing else
is, and the request was at hand when it was found so.
"""

import ast
import math
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from slotsim.sim.mutation.functions import last_line
from slotsim.sim.stalls.decisions import (
    ABSENCE,
    AMOUNTS,
    STATE,
    Decision,
    behind_branch,
    guards_of,
    return_passed_by,
    weightiest,
)
from slotsim.sim.stalls.syntax import EXITS
from slotsim.sim.stalls.trail import Call, Ran, Seen, is_container

MOST_EARLIER = 2
_ABOUT_A_REQUEST = 3
"""How much more a test scores where the code had an unfinished request in hand."""
_LEAST_SHARES = {AMOUNTS: 0.1, STATE: 0.4, ABSENCE: math.inf}
"""A test that skips less than this share of what another skips is no more than housekeeping."""


class Refusal(NamedTuple):
    decision: Decision
    request: str | None
    earlier: Sequence[Decision]


def refusal_in(turn: Sequence[Ran], request_of: Callable[[object], str | None]) -> Refusal | None:
    skipped: Counter[Seen] = Counter()
    decisions: dict[Seen, Decision] = {}
    requests: dict[Seen, str | None] = {}
    starved: dict[Seen, str] = {}
    for ran in turn:
        if (line_count := _lines_skipped(ran)) and (decision := _behind_skip(ran)):
            seen = decision.seen
            skipped[seen] += line_count
            decisions[seen] = decision
            requests[seen] = requests.get(seen) or decision.ran.request or ran.request
            if decision.finds_empty and (request := requests[seen] or _queued(ran, request_of)):
                starved[seen] = request
    most = max(skipped.values(), default=0)
    factors = {seen: _ABOUT_A_REQUEST if request else 1 for seen, request in requests.items()}
    scores = {
        seen: skipped[seen] * decision.weight * factors[seen]
        for seen, decision in decisions.items()
        if skipped[seen] * factors[seen] >= most * _LEAST_SHARES[decision.weight]
    }
    if not scores:
        empty = max(starved, key=skipped.__getitem__, default=None)
        return None if empty is None else Refusal(decisions[empty], starved[empty], ())
    best = max(scores, key=scores.__getitem__)
    return Refusal(decisions[best], requests[best], _failed_before(decisions[best], turn))


def _queued(ran: Ran, request_of: Callable[[object], str | None]) -> str | None:
    """The request at the head of a queue that the test reads, as in `while queue and free`."""
    values = (part.value for part in ran.seen.parts) if ran.seen else ()
    heads = (
        each[0] for each in values if isinstance(each, list | deque) and is_container(each) and each
    )
    return next(filter(None, map(request_of, heads)), None)


def _lines_skipped(ran: Ran) -> int:
    test = ran.statement
    if not isinstance(test, ast.If | ast.While) or ran.outcome is None:
        return 0
    taken, other = (test.body, test.orelse) if ran.outcome else (test.orelse, test.body)
    if taken and isinstance(taken[-1], EXITS):
        return 1 + ran.call.function.lines_cut_off_by(taken[-1])
    if other and not isinstance(other[-1], (*EXITS, ast.Raise)):
        return 1 + last_line(other[-1]) - other[0].lineno
    return int(_has_said_no(ran.call) and _would_say_yes(ran))


def _behind_skip(ran: Ran) -> Decision | None:
    """An exit under several tests needs them all, and an outer one may have the amounts."""
    test = ran.statement
    is_exit = ran.outcome and isinstance(test, ast.If) and isinstance(test.body[-1], EXITS)
    outer = map(behind_branch, _entered(ran) if is_exit else ())
    return weightiest([behind_branch(ran), *(e for e in outer if e and e.weight == AMOUNTS)])


def _failed_before(decision: Decision, turn: Sequence[Ran]) -> list[Decision]:
    """Where the last test is a way out for those that fail another, that other has the numbers."""
    branches = set(_entered(decision.ran))
    call: Call | None = decision.ran.call
    while call is not None and call.returned is not None:
        branches.update(_entered(call.returned))
        branches.update(filter(_would_say_yes, call.ran if _has_said_no(call) else ()))
        call = call.caller
    before = turn[: turn.index(decision.ran)] if decision.ran in turn else ()
    found = (behind_branch(each) for each in before if each in branches)
    tests = {each.seen.node: each for each in found if each and each.weight == AMOUNTS}
    return [each for node, each in tests.items() if node is not decision.seen.node][-MOST_EARLIER:]


def _entered(ran: Ran) -> Iterator[Ran]:
    return (each for each in guards_of(ran) if each.outcome and isinstance(each.statement, ast.If))


def _has_said_no(call: Call) -> bool:
    return call.returned is not None and _is_no(call.returned.statement)


def _would_say_yes(ran: Ran) -> bool:
    passed = return_passed_by(ran)
    return passed is not None and not _is_no(passed)


def _is_no(exit: ast.stmt) -> bool:
    """Such as `return None` or `return False, 0`."""
    value = exit.value if isinstance(exit, ast.Return) else None
    first = value.elts[0] if isinstance(value, ast.Tuple) and value.elts else value
    return first is None or (isinstance(first, ast.Constant) and not first.value)

"""Clues from a dynamic slice: the statements whose results led to the one that went wrong.

Fields are matched by name, whatever object has them, so the slice is a little too wide.
"""

import ast
import functools
from collections.abc import Iterable, Iterator, Sequence

from slotsim.sim.blame.clues import Clue
from slotsim.sim.blame.facts import brief, facts_of
from slotsim.sim.blame.source import own_parts, walk
from slotsim.sim.blame.trace import Act, Call

FURTHEST = 10.0
FADE = 0.82
"""For each link between a statement and the seed."""
PASSING_ON = 0.3
"""The length of a link through a statement that only hands a value on, and its share of blame."""

_DECISIONS = (ast.BinOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Slice)
_Name = tuple[Call | None, str]


def slice_clues(
    acts: Sequence[Act], seeds: Sequence[Act], weight: float, what: str
) -> Iterator[Clue]:
    """`what` is what the seeds did, such as `the exception`."""
    for act, distance in _Slice(seeds).through(acts).items():
        verb = "decides on" if isinstance(act.statement, ast.If | ast.While) else "feeds"
        why = f"{brief(act.statement)} {verb} {what}"
        yield Clue("slice", act, weight * share_of(act.statement) * FADE**distance, why)


@functools.lru_cache(maxsize=1 << 15)
def share_of(statement: ast.stmt) -> float:
    """A statement that works nothing out, and chooses nothing, is seldom the one that is wrong."""
    if isinstance(statement, ast.Assert | ast.Raise):
        return PASSING_ON
    decides = isinstance(statement, ast.If | ast.While | ast.AugAssign)
    return (
        1 if decides or any(isinstance(p, _DECISIONS) for p in own_parts(statement)) else PASSING_ON
    )


class _Slice:
    """One sweep from the last act to the first."""

    def __init__(self, seeds: Sequence[Act]) -> None:
        self._found: dict[Act, float] = {}
        self._marked: dict[Act, float] = dict.fromkeys(seeds, 0.0)
        self._wanted: dict[_Name, float] = {}
        self._spared_by: dict[tuple[ast.stmt, bool], frozenset[str]] = {}

    def through(self, acts: Sequence[Act]) -> dict[Act, float]:
        """Each act that the seeds depend on, with how many links away it is."""
        wanted = self._wanted
        for act in reversed(acts):
            facts = facts_of(act.statement)
            distances = [self._marked.pop(act, FURTHEST)]
            distances += [wanted.pop(_key(act, name), FURTHEST) for name in facts.sets]
            distances += [wanted.get(_key(act, name), FURTHEST) for name in facts.alters]
            if isinstance(act.statement, ast.If):
                distances += [wanted.get(_key(act, n), FURTHEST) + 0.5 for n in self._spared(act)]
            if min(distances) < FURTHEST:
                self._take(act, min(distances))
            if act is act.call.acts[0] and act.call.caller:
                self._leave(act.call, act.call.caller)
        return self._found

    def _spared(self, guard: Act) -> frozenset[str]:
        """What the guard's other outcome would have changed."""
        key = guard.statement, guard.entered_body
        if key not in self._spared_by:
            facts = (facts_of(each) for each in walk(guard.untaken()))
            self._spared_by[key] = frozenset().union(*(each.sets | each.alters for each in facts))
        return self._spared_by[key]

    def _take(self, act: Act, distance: float) -> None:
        self._found[act] = distance
        distance += share_of(act.statement)
        facts = facts_of(_deciding_part(act.statement))
        self._want(act, facts.reads, distance)
        is_raise = isinstance(act.statement, ast.Raise)
        ends = (callee.acts[-1] for callee in act.callees if callee.acts and not is_raise)
        self._mark((each for each in ends if isinstance(each.statement, ast.Return)), distance)
        self._mark(_guards_of(act), distance + 0.5)

    def _leave(self, call: Call, caller: Act) -> None:
        """Its arguments come from the caller, who also chose to call it."""
        for name in call.code.co_varnames:
            if (distance := self._wanted.pop((call, name), None)) is None or name == "self":
                continue
            argument = _argument(call, caller.statement, name)
            source = ast.Expr(argument) if argument else caller.statement
            if share_of(source) == 1:
                self._found[caller] = min(distance, self._found.get(caller, FURTHEST))
            self._want(caller, facts_of(source).reads, distance + share_of(source) - PASSING_ON)
            ends = (
                c.acts[-1] for c in caller.callees if c.name in facts_of(source).calls and c.acts
            )
            self._mark((each for each in ends if each.call is not call), distance)
        nearest = min(self._found.get(each, FURTHEST) for each in call.acts)
        self._mark(_guards_of(caller) if nearest < FURTHEST else (), nearest + 2)

    def _want(self, act: Act, names: Iterable[str], distance: float) -> None:
        for key in (_key(act, name) for name in names):
            self._wanted[key] = min(distance, self._wanted.get(key, FURTHEST))

    def _mark(self, acts: Iterable[Act], distance: float) -> None:
        for act in acts:
            self._marked[act] = min(distance, self._marked.get(act, FURTHEST))


@functools.lru_cache(maxsize=1 << 15)
def _deciding_part(statement: ast.stmt) -> ast.stmt:
    """Without an error's message, which may quote anything."""
    if isinstance(statement, ast.Assert):
        return ast.Expr(statement.test)
    return ast.Pass() if isinstance(statement, ast.Raise) else statement


def _key(act: Act, name: str) -> _Name:
    return None if name.startswith(".") else act.call, name


def _argument(call: Call, statement: ast.stmt, name: str) -> ast.expr | None:
    """What the statement passes for this parameter, if its text shows that."""
    parameters = [
        each
        for each in call.code.co_varnames[: call.code.co_argcount]
        if each not in ("self", "cls")
    ]
    for node in own_parts(statement):
        if isinstance(node, ast.Call) and call.name in (
            getattr(node.func, key, "") for key in ("id", "attr")
        ):
            passed = dict(zip(parameters, node.args, strict=False))
            return (passed | {each.arg or "": each.value for each in node.keywords}).get(name)
    return None


def _guards_of(act: Act) -> list[Act]:
    """The nearest guard around it, and the last on the way that could have left before it."""
    line, before = act.statement.lineno, act.call.acts[max(act.index - 40, 0) : act.index]
    guards = [each for each in before if isinstance(each.statement, ast.If | ast.While | ast.For)]
    around = [g for g in guards if g.statement.lineno < line <= (g.statement.end_lineno or 0)]
    return around[-1:] + [each for each in guards if _may_leave(each.statement)][-1:]


@functools.lru_cache(maxsize=1 << 15)
def _may_leave(guard: ast.stmt) -> bool:
    return any(isinstance(each, ast.Return | ast.Continue | ast.Break) for each in walk([guard]))

"""Trace a branch back, through names, calls and returns, to the one test that decided it."""

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from slotsim.sim.stalls.syntax import targets_of
from slotsim.sim.stalls.trail import Ran, Seen, is_container, is_number, is_same

AMOUNTS, STATE, ABSENCE = 100, 10, 1
"""How likely a test is to be a refusal: it compares amounts that were counted in this turn, it
finds a flag set or a limit reached, or it only finds a feature off or a list empty."""

_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_MOST_DEPTH = 60


class Decision(NamedTuple):
    """A comparison or a flag, in the statement that read it."""

    ran: Ran
    seen: Seen
    outcome: bool | None

    @property
    def weight(self) -> int:
        if _is_amount(self.seen):
            return AMOUNTS if _is_counted(self.seen, set()) else STATE
        is_stored = isinstance(self.seen.node, ast.Attribute) and self.seen.value is True
        return STATE if is_stored else ABSENCE

    @property
    def finds_empty(self) -> bool:
        sides = self.seen.parts if isinstance(self.seen.node, ast.Compare) else [self.seen]
        has_no_length = any(_is_len(each.node) and is_same(each.value, 0) for each in sides)
        return has_no_length or (is_container(self.seen.value) and self.seen.truth is False)


def behind_branch(ran: Ran, depth: int = 0) -> Decision | None:
    return _behind(ran, ran.seen, ran.outcome, depth + 1) if ran.seen else None


def weightiest(decisions: Iterable[Decision | None]) -> Decision | None:
    """Of equals, the first."""
    return max(filter(None, decisions), key=lambda each: each.weight, default=None)


def guards_of(ran: Ran) -> Iterator[Ran]:
    """The branches that it is in, the latest first. For a return, also one just passed by."""
    around, before = set(ran.call.function.around(ran.statement)), ran.call.ran
    may_pass = isinstance(ran.statement, ast.Return)
    for each in reversed(before[: before.index(ran)] if ran in before else ()):
        is_around = each.statement in around and each.outcome is not None
        if is_around or (may_pass and return_passed_by(each)):
            around.discard(each.statement)
            may_pass = False
            yield each


def return_passed_by(ran: Ran) -> ast.Return | None:
    """Of an `if` that was not entered: the return that its block ends in."""
    is_passed = isinstance(ran.statement, ast.If) and ran.outcome is False
    last = ran.statement.body[-1] if isinstance(ran.statement, ast.If) else None
    return last if is_passed and isinstance(last, ast.Return) else None


def _behind(ran: Ran, seen: Seen, outcome: bool | None, depth: int) -> Decision | None:
    """None for a constant."""
    outcome = seen.truth if outcome is None else outcome
    here, parts = Decision(ran, seen, outcome), seen.parts
    if depth > _MOST_DEPTH:
        return here

    def behind(part: Seen, outcome: bool | None = None) -> Decision | None:
        return _behind(ran, part, outcome, depth + 1)

    match seen.node:
        case ast.Constant():
            return None
        case ast.UnaryOp(op=ast.Not()):
            return behind(parts[0], None if outcome is None else not outcome)
        case ast.BoolOp():
            return weightiest(
                behind(each, outcome) for each in parts if each.truth in (outcome, None)
            )
        case ast.IfExp():
            return weightiest(map(behind, reversed(parts)))
        case ast.Tuple():
            return behind(parts[0]) if parts else None
        case ast.Compare() if _is_amount(seen):
            return weightiest([*(_behind_constant(ran, each, depth) for each in parts), here])
        case ast.Compare() | ast.Call(func=ast.Name(id="isinstance" | "bool")) if parts:
            earlier = _behind_value(parts[0], depth)
            return earlier if earlier and earlier.weight > ABSENCE else here
    if is_number(seen.value):
        return weightiest([_behind_constant(ran, seen, depth), here])
    earlier = _behind_value(seen, depth)
    is_set = isinstance(seen.node, ast.Attribute) and earlier and earlier.weight < AMOUNTS
    return here if earlier is None or (is_set and here.weight == STATE) else earlier


def _behind_value(seen: Seen, depth: int) -> Decision | None:
    """What the statement that gave the value worked out, or else the branch that led to it."""
    origin = seen.origin
    if origin is None or origin.call.code.co_name == "__len__":  # A length, however it is got.
        return None
    if depth not in origin.decided:
        origin.decided[depth] = _behind_statement(origin, depth)
    decision: Decision | None = origin.decided[depth]
    return decision


def _behind_statement(origin: Ran, depth: int) -> Decision | None:
    own = _behind(origin, origin.seen, None, depth + 1) if origin.seen else None
    if own is not None and own.weight == AMOUNTS:
        return own
    return weightiest([own, *(behind_branch(guard, depth) for guard in guards_of(origin))])


def _behind_constant(ran: Ran, seen: Seen, depth: int) -> Decision | None:
    """An amount may be a no in disguise: a `return 0`, or a 0 that a branch would have replaced."""
    origin = seen.origin
    if origin is None or origin.seen is None or depth > _MOST_DEPTH:
        return None
    if not isinstance(origin.seen.node, ast.Constant):
        return _behind_constant(origin, origin.seen, depth + 1)
    if isinstance(origin.statement, ast.Return):
        return weightiest(behind_branch(guard, depth) for guard in guards_of(origin))
    trail, name = origin.call.ran, ast.unparse(seen.node)
    since = trail[trail.index(origin) : trail.index(ran)] if {origin, ran} <= set(trail) else []
    return weightiest(behind_branch(each, depth) for each in since[::-1] if _would_set(each, name))


def _would_set(ran: Ran, name: str) -> bool:
    if not isinstance(ran.statement, ast.If) or ran.outcome is None:
        return False
    other = ran.statement.orelse if ran.outcome else ran.statement.body
    inner = (each for top in other for each in ast.walk(top) if isinstance(each, ast.stmt))
    return any(ast.unparse(target) == name for each in inner for target in targets_of(each))


def _is_amount(seen: Seen) -> bool:
    if isinstance(seen.node, ast.Compare):
        is_emptiness = _is_len(seen.node.left) and ast.unparse(seen.node.comparators[0]) == "0"
        is_order = isinstance(seen.node.ops[0], _ORDERS) and not is_emptiness
        return is_order and all(is_number(part.value) for part in seen.parts)
    return is_number(seen.value) and not (seen.value or _is_len(seen.node))


def _is_counted(seen: Seen, visited: set[Seen]) -> bool:
    """Whether a sum or a length went into it, so that it is not just a setting."""
    node = seen.node
    if isinstance(node, ast.BinOp) or _is_len(node):
        return True
    visited.add(seen)
    sources = (*seen.parts, seen.source)
    return len(visited) < _MOST_DEPTH and any(
        _is_counted(each, visited) for each in sources if each and each not in visited
    )


def _is_len(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "len"

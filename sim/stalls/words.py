"""A test of the engine's as text: its source, its numbers, and the sums behind them."""

import ast
import copy
import enum
from collections import deque

from slotsim.backend.sites import site_at
from slotsim.sim.stalls.decisions import Decision
from slotsim.sim.stalls.records import Test
from slotsim.sim.stalls.trail import UNKNOWN, Seen, is_number, is_same

MOST_TERMS = 5
_LONGEST_CALL = 48
_SUMS = ("min", "max", "int", "abs")


def test_of(decision: Decision, most_terms: int = MOST_TERMS) -> Test:
    seen = decision.seen
    site = site_at(decision.ran.call.code, seen.node.lineno)
    sides = seen.parts if isinstance(seen.node, ast.Compare) else [seen]
    return Test(
        site=str(site),
        function=site.function,
        source=_source(seen.node),
        numbers=ast.unparse(_with(seen.node, {side.node: _literal(side) for side in sides})),
        outcome=bool(decision.outcome),
        terms=tuple(_terms(sides, most_terms)),
    )


def _terms(sides: list[Seen], most: int) -> list[str]:
    """Widest first, so that both sides are spelled out before any part of either."""
    terms: list[str] = []
    pending = deque(sides)
    while pending and len(terms) < most:
        named = pending.popleft()
        if not is_number(named.value) or (made := _sum_behind(named)) is None:
            continue
        leaves = _leaves(made)
        filled = _with(made.node, {leaf.node: _literal(leaf) for leaf in leaves})
        forms = (_source(named.node), _source(made.node), ast.unparse(filled))
        if (term := " = ".join(dict.fromkeys(forms))) not in terms:
            terms.append(term)
            pending += _leaves(made, only_binding=True)
    return terms


def _sum_behind(seen: Seen) -> Seen | None:
    """The arithmetic that gave this value, however many names and calls it has passed through."""
    while not _is_sum(seen):
        is_chosen = isinstance(seen.node, ast.IfExp) or _is_call_of(seen, "int")
        source = seen.parts[-1] if is_chosen else seen.source
        if source is None or not is_number(source.value) or source.value != seen.value:
            return None
        seen = source
    return seen


def _is_sum(seen: Seen) -> bool:
    return isinstance(seen.node, ast.BinOp) or _is_call_of(seen, "min", "max")


def _is_call_of(seen: Seen, *names: str) -> bool:
    return isinstance(seen.node, ast.Call) and ast.unparse(seen.node.func) in names


def _leaves(seen: Seen, *, only_binding: bool = False) -> list[Seen]:
    """With `only_binding`, an argument of `min` or `max` that was not chosen is left out."""
    if not (isinstance(seen.node, ast.BinOp | ast.UnaryOp) or _is_call_of(seen, *_SUMS)):
        return [seen]
    parts = seen.parts
    if only_binding and _is_call_of(seen, "min", "max"):
        parts = [each for each in parts if is_same(each.value, seen.value)]
    return [leaf for part in parts for leaf in _leaves(part, only_binding=only_binding)]


def _literal(seen: Seen) -> ast.expr:
    value = seen.value
    if issubclass(type(value), enum.Enum):
        return ast.Name(str(value))
    if type(value) in (int, float, bool, type(None)):
        return ast.Name(f"{value:g}" if type(value) is float else str(value))
    if value is UNKNOWN or seen.truth is None:
        return ast.Name("?")
    return ast.Name(f"<{'empty ' * (not seen.truth)}{type(value).__name__}>")


def _source(node: ast.expr) -> str:
    """A call's long list of arguments is left out."""
    calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
    short: dict[ast.AST, ast.expr] = {
        call: ast.Call(call.func, [ast.Constant(...)], [])
        for call in calls
        if len(ast.unparse(call)) > _LONGEST_CALL
        and (call.args or call.keywords)
        and ast.unparse(call.func) not in (*_SUMS, "len")
    }
    return ast.unparse(_with(node, short))


def _with(node: ast.AST, replacements: dict[ast.AST, ast.expr]) -> ast.AST:
    """A copy of the expression with some of its parts replaced."""
    return copy.deepcopy(node, {id(old): new for old, new in replacements.items()})

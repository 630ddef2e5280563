"""The small mistakes that a fix is tried with. Each is new text for one node of a function."""

import ast
import copy
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from slotsim.sim.mutation.functions import Definition, is_docstring

_UNLOCK = re.compile(r"unlock|unpin|dec_\w*(lock|ref)|release_\w*lock")
_LOCK = re.compile(r"(^|_)(lock|pin|acquire|borrow)|inc_\w*ref")
_FREE = re.compile(r"free(?!_group)|release|reclaim|give_back|dealloc")
_WAIT = re.compile(r"(^|_)(a?wait|synchronize|barrier|fence)(_|$)", re.IGNORECASE)
_RECORD = re.compile(r"record(_event)?")
_PING_PONG = re.compile(r"ping_?pong|track_(idx|index)|(keep|other)_(idx|index)")
_INDEX = re.compile(r"(ping_?pong|track|keep|other)\w*_(idx|index|to_keep)$")
_TELEMETRY = re.compile(r"(^|\.)_?(logger|logging|log|warnings|print|metrics\w*|reach)(\.|$)")

_BOUNDARY = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
_OPPOSITE: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.Eq: ast.NotEq,
    ast.Is: ast.IsNot,
    ast.In: ast.NotIn,
    ast.Lt: ast.GtE,
    ast.Gt: ast.LtE,
    ast.NotEq: ast.Eq,
    ast.IsNot: ast.Is,
    ast.NotIn: ast.In,
    ast.GtE: ast.Lt,
    ast.LtE: ast.Gt,
}
_INVERSE = {ast.Add: ast.Sub, ast.Sub: ast.Add}


class Edit(NamedTuple):
    operator: str
    node: ast.stmt | ast.expr
    text: str
    """What replaces the node. For `return-early`, what goes before it."""


def edits_of(function: Definition) -> Iterator[tuple[ast.stmt, Edit]]:
    """Every edit, with the innermost statement that it is in."""
    body = [statement for statement in function.body if not is_docstring(statement)]
    for statement in body:
        for inner, node in _walk(statement, statement):
            for operator in _OPERATORS:
                yield from ((inner, edit) for edit in operator(node))
    for index, statement in enumerate(body):
        is_stage = index == 0 or isinstance(statement, ast.If | ast.For | ast.While | ast.With)
        if (
            is_stage
            and not isinstance(statement, ast.Return | ast.Pass)
            and not _is_aside(statement)
        ):
            yield statement, Edit("return-early", statement, "return")


def _walk(node: ast.AST, statement: ast.stmt) -> Iterator[tuple[ast.stmt, ast.AST]]:
    if _is_aside(node):
        return
    statement = node if isinstance(node, ast.stmt) else statement
    yield statement, node
    for field, value in ast.iter_fields(node):
        is_signature = isinstance(value, ast.arguments) or field in ("returns", "decorator_list")
        if not is_signature and field not in ("annotation", "pattern"):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from _walk(child, statement)


def _is_aside(node: ast.AST) -> bool:
    """Messages, counters for a dashboard and the engine's own assertions own no slot."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return _TELEMETRY.search(ast.unparse(node.value.func)) is not None
    return isinstance(node, ast.Assert | ast.Raise | ast.JoinedStr) or is_docstring(node)


def _called(node: ast.AST | None) -> str | None:
    """The last name of what this expression calls, if it is a call."""
    while isinstance(node, ast.Await | ast.YieldFrom):
        node = node.value
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else None


def _drop_operator(name: str) -> str | None:
    named = ((_UNLOCK, "drop-unlock"), (_FREE, "drop-free"), (_LOCK, "drop-lock"))
    return next((operator for pattern, operator in named if pattern.search(name)), None)


def _order_operator(name: str) -> str | None:
    """Only for a statement. With None for an event, the mutant would die of that and not race."""
    if _RECORD.fullmatch(name):
        return "drop-record"
    return "drop-wait" if _WAIT.search(name) else None


def _calls(node: ast.AST) -> Iterator[Edit]:
    if isinstance(node, ast.Expr) and (name := _called(node.value)) is not None:
        # A generator that lost its only `yield` would fail for that reason alone.
        nothing = "yield from ()" if isinstance(node.value, ast.YieldFrom) else "pass"
        operator = _drop_operator(name) or _order_operator(name) or "drop-call"
        yield Edit(operator, node, nothing)
        if operator in ("drop-free", "drop-unlock"):
            twice = f"{ast.unparse(node)}; {ast.unparse(node)}"
            yield Edit(f"{operator.removeprefix('drop-')}-twice", node, twice)
    elif isinstance(node, ast.Assign | ast.Return):
        dropped = _drop_operator(_called(node.value) or "")
        if dropped and node.value:
            yield Edit(dropped, node.value, "None")


def _waits(node: ast.AST) -> Iterator[Edit]:
    if isinstance(node, ast.Call) and not node.args and _called(node) == "query":
        # The query is still made, so that one which would have said yes still orders what follows.
        yield Edit("assume-done", node, f"{ast.unparse(node)} or True")
    elif isinstance(node, ast.Yield) and _WAIT.search(_called(node.value) or ""):
        yield Edit("drop-wait", node, "yield from ()")


def _stores(node: ast.AST) -> Iterator[Edit]:
    if isinstance(node, ast.AugAssign | ast.Delete):
        yield Edit("drop-store", node, "pass")
    elif isinstance(node, ast.Assign):
        targets = (part for target in node.targets for part in ast.walk(target))
        if any(isinstance(part, ast.Attribute | ast.Subscript) for part in targets):
            yield Edit("drop-store", node, "pass")


def _guards(node: ast.AST) -> Iterator[Edit]:
    if isinstance(node, ast.BoolOp):
        is_and = isinstance(node.op, ast.And)
        for term in node.values:
            yield Edit("drop-term", term, str(is_and))
            yield Edit("negate-term", term, _negated(term))
        swapped = ast.BoolOp(ast.Or() if is_and else ast.And(), node.values)
        yield Edit("boolean", node, ast.unparse(swapped))
    tests = [node.test] if isinstance(node, ast.If | ast.IfExp) else []
    for test in node.ifs if isinstance(node, ast.comprehension) else tests:
        if not isinstance(test, ast.BoolOp):
            yield Edit("negate-term", test, _negated(test))
        # A call in a guard may be what hands the slot over, so it is still made.
        acts = any(isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(test))
        for value, joiner in ((True, ast.Or()), (False, ast.And())):
            forced = ast.BoolOp(joiner, [test, ast.Constant(value)])
            yield Edit("force-guard", test, ast.unparse(forced) if acts else str(value))


def _negated(term: ast.expr) -> str:
    if isinstance(term, ast.UnaryOp) and isinstance(term.op, ast.Not):
        return ast.unparse(term.operand)
    if isinstance(term, ast.Compare) and len(term.ops) == 1:
        opposite = _OPPOSITE[type(term.ops[0])]()
        return ast.unparse(ast.Compare(term.left, [opposite], term.comparators))
    return ast.unparse(ast.UnaryOp(ast.Not(), term))


def _ping_pong(node: ast.AST) -> Iterator[Edit]:
    index: ast.expr | None = None
    if isinstance(node, ast.Subscript) and _PING_PONG.search(ast.unparse(node.value)):
        index = None if isinstance(node.slice, ast.Slice | ast.Tuple) else node.slice
    elif isinstance(node, ast.keyword | ast.Assign):
        name = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else node.arg
        index = node.value if _INDEX.search(name or "") else None
    if index is not None and ast.unparse(index) != "None":
        yield Edit("other-index", index, ast.unparse(ast.BinOp(ast.Constant(1), ast.Sub(), index)))
    if isinstance(node, ast.Call) and ast.unparse(node.func) in ("min", "max"):
        operator = "other-index" if _PING_PONG.search(ast.unparse(node)) else "comparison"
        yield Edit(operator, node.func, "max" if ast.unparse(node.func) == "min" else "min")


def _comparisons(node: ast.AST) -> Iterator[Edit]:
    if isinstance(node, ast.Compare):
        for index, old in enumerate(node.ops):
            new = _BOUNDARY.get(type(old)) or _OPPOSITE[type(old)]
            changed = [*node.ops[:index], new(), *node.ops[index + 1 :]]
            text = ast.unparse(ast.Compare(node.left, changed, node.comparators))
            yield Edit("comparison", node, text)
    elif isinstance(node, ast.Constant) and isinstance(node.value, bool):
        yield Edit("boolean", node, str(not node.value))
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        yield Edit("boolean", node, _negated(node))


def _counts(node: ast.AST) -> Iterator[Edit]:
    if isinstance(node, ast.Constant) and type(node.value) is int:
        yield Edit("off-by-one", node, str(node.value + 1))
        if node.value > 0:
            yield Edit("off-by-one", node, str(node.value - 1))
    elif isinstance(node, ast.Slice):
        for bound in filter(None, (node.lower, node.upper)):
            if not isinstance(bound, ast.Constant | ast.UnaryOp):
                more = ast.BinOp(bound, ast.Add(), ast.Constant(1))
                yield Edit("off-by-one", bound, ast.unparse(more))
    elif isinstance(node, ast.For):
        yield Edit("off-by-one", node.iter, f"list({ast.unparse(node.iter)})[1:]")
    elif isinstance(node, ast.BinOp | ast.AugAssign) and type(node.op) in _INVERSE:
        inverse = copy.copy(node)
        inverse.op = _INVERSE[type(node.op)]()
        # Sequences cannot be subtracted, and a TypeError would say nothing about the tests.
        sequences = (ast.Tuple, ast.List, ast.ListComp, ast.JoinedStr)
        if not any(isinstance(side, sequences) for side in ast.iter_child_nodes(node)):
            yield Edit("arithmetic", node, ast.unparse(inverse))


def _jumps(node: ast.AST) -> Iterator[Edit]:
    if isinstance(node, ast.Break | ast.Continue):
        yield Edit("loop-exit", node, "continue" if isinstance(node, ast.Break) else "break")


_OPERATORS: tuple[Callable[[ast.AST], Iterator[Edit]], ...] = (
    *(_calls, _waits, _stores, _guards, _ping_pong),
    *(_comparisons, _counts, _jumps),
)

"""Tell which of some chosen statements run, by a call that is compiled in before each.

A tracer would see the same. But before Python 3.12 any tracer slows all of the engine's code,
and a search under coverage.py makes a third of the runs. A probe costs only where it stands.

A comparison of two whole numbers in such a statement also says how close they were. An error of
one shows only where they meet, and a near miss is the best scenario to vary. A term of an `and` or
an `or` in its test counts as a statement of its own, which runs when that term decides.

The gate's probes name their statements. Those of `coverage/` are many more, and only set a number.
"""

import ast
import bisect
import builtins
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

Statement = tuple[str, int]
"""A file's absolute path, and the first line of a statement in it."""

Gap = tuple[Statement, int, int]
"""A comparison's statement and column, and its left side less its right: from -4 to 4, where 0
and 1 are exact, 2 stands for up to 4, 3 for up to 16, and 4 for more."""

_NAME, _LEFT, _RIGHT = "__slotsim_ran__", "__slotsim_left__", "__slotsim_right__"
_HITS = "__slotsim_hits__"
_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)
_BLOCKS = ("body", "orelse", "finalbody")
_ran: set[Statement] = set()
_gaps: set[Gap] = set()
_lefts: dict[tuple[Statement, int], int | None] = {}
hits: dict[int, None] = {}
"""The points of coverage that have been hit. To set a key is faster than to call `set.add`."""
vars(builtins)[_HITS] = hits


def take() -> frozenset[Statement]:
    """The probed statements that have run in this process since the last call."""
    ran = frozenset(_ran)
    _ran.clear()
    return ran


def take_hits() -> frozenset[int]:
    taken = frozenset(hits)
    hits.clear()
    return taken


def take_gaps() -> frozenset[Gap]:
    gaps = frozenset(_gaps)
    _gaps.clear()
    return gaps


def plant(
    tree: ast.Module, path: str, lines: Collection[int], *, with_gaps: bool = True
) -> ast.Module:
    """The module with a probe before each statement that starts on one of these lines."""
    vars(builtins).update({_NAME: _ran.add, _LEFT: _see_left, _RIGHT: _see_right})
    return _expanded(tree, lambda statement: _probed(statement, path, lines, with_gaps))


def mark(
    tree: ast.Module, before: Mapping[ast.stmt, int], otherwise: Mapping[ast.stmt, int]
) -> ast.Module:
    """The module, made to hit a number `before` some statements and in the `else` of others."""

    def marked(statement: ast.stmt) -> list[ast.stmt]:
        if isinstance(statement, ast.If) and statement in otherwise:
            statement.orelse = [_hit(statement, otherwise[statement])]
        return (
            [_hit(statement, before[statement]), statement] if statement in before else [statement]
        )

    return _expanded(tree, marked)


def _hit(at: ast.stmt, number: int) -> ast.stmt:
    line, column = at.lineno, at.col_offset
    place: Any = {
        "lineno": line,
        "end_lineno": line,
        "col_offset": column,
        "end_col_offset": column,
    }
    name, key = ast.Name(_HITS, ast.Load(), **place), ast.Constant(number, **place)
    target = ast.Subscript(name, key, ast.Store(), **place)
    return ast.Assign([target], ast.Constant(None, **place), **place)


def _expanded(tree: ast.Module, expand: Callable[[ast.stmt], list[ast.stmt]]) -> ast.Module:
    for node in list(_above_expressions(tree)):
        for field in _BLOCKS:
            block = getattr(node, field, None)
            if isinstance(block, list):
                block[:] = [part for each in block for part in expand(each)]
    return tree


def can_be_probed(statement: ast.stmt) -> bool:
    """Nothing may come before a docstring or a `__future__` import."""
    if isinstance(statement, ast.Expr):
        return not isinstance(statement.value, ast.Constant)
    return not (isinstance(statement, ast.ImportFrom) and statement.module == "__future__")


def terms_of(statement: ast.AST) -> Iterator[tuple[ast.BoolOp, int]]:
    """Each term of a test's `and` and `or`, by its index. Only their truth is used."""
    pending = [statement.test] if isinstance(statement, ast.If | ast.While) else []
    while pending:
        node = pending.pop()
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            pending.append(node.operand)
        elif isinstance(node, ast.BoolOp):
            pending += node.values
            yield from ((node, index) for index in range(len(node.values)))


def deciding(path: str, term: ast.expr) -> Statement:
    return f"{path}#{term.col_offset}-{term.end_lineno}.{term.end_col_offset}", term.lineno


def _told_if_deciding(path: str, term: ast.expr, operator: ast.boolop) -> ast.expr:
    """The probe gives None, so the truth is the term's, which is still asked for only once."""
    probe = _call(term, _NAME, deciding(path, term))
    if isinstance(operator, ast.And):
        return ast.copy_location(ast.BoolOp(ast.Or(), [term, probe]), term)
    negated = ast.copy_location(ast.UnaryOp(ast.Not(), probe), term)
    return ast.copy_location(ast.BoolOp(ast.And(), [term, negated]), term)


def _above_expressions(node: ast.AST) -> Iterator[ast.AST]:
    """Most nodes are in expressions, and no statement is."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _above_expressions(child)


def _probed(
    statement: ast.stmt, path: str, lines: Collection[int], with_gaps: bool
) -> list[ast.stmt]:
    if statement.lineno not in lines or not can_be_probed(statement):
        return [statement]
    place = (path, statement.lineno)
    for test in list(_comparisons(statement)) if with_gaps else ():
        key = (place, test.col_offset)
        test.left = _call(test, _LEFT, key, test.left)
        test.comparators = [_call(test, _RIGHT, key, test.comparators[0])]
    for joined, index in list(terms_of(statement)) if with_gaps else ():
        joined.values[index] = _told_if_deciding(path, joined.values[index], joined.op)
    return [ast.copy_location(ast.Expr(_call(statement, _NAME, place)), statement), statement]


def _comparisons(node: ast.AST) -> Iterator[ast.Compare]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Compare) and len(child.ops) == 1:
            yield from [child] * isinstance(child.ops[0], _ORDERS)
        if not isinstance(child, ast.stmt):
            yield from _comparisons(child)


def _call(at: ast.AST, name: str, constant: Any, *values: ast.expr) -> ast.Call:
    function = ast.copy_location(ast.Name(name, ast.Load()), at)
    first = ast.copy_location(ast.Constant(constant), at)
    return ast.copy_location(ast.Call(function, [first, *values], []), at)


def _see_left(key: tuple[Statement, int], left: object) -> object:
    _lefts[key] = left if type(left) is int else None
    return left


def _see_right(key: tuple[Statement, int], right: object) -> object:
    if type(right) is int and (left := _lefts.get(key)) is not None:
        width = bisect.bisect_left((0, 1, 4, 16), abs(left - right))
        _gaps.add((*key, width if left > right else -width))
    return right

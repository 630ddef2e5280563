"""From a running frame to the statement of the engine's source that it is at."""

import ast
import functools
import gc
from collections.abc import Iterator
from pathlib import Path
from types import CodeType

from slotsim.backend import registry
from slotsim.backend.edits import text_of
from slotsim.backend.sites import is_library, short_path
from slotsim.sim.mutation.functions import Definition, last_line, span

Position = tuple[int | None, int | None, int | None, int | None]
"""An instruction's first and last line, and its first and last column."""

EXITS = (ast.Return, ast.Break, ast.Continue)

_UNNAMED = {ast.Lambda: "<lambda>", ast.GeneratorExp: "<genexpr>"}
_OURS = Path(__file__).resolve().parents[2]
_OUR_FOLDERS = ("backend", "invariants", "scenarios", "sim", "slotsim")


class Function:
    """A function's statements. A lambda or a generator expression has one, which returns."""

    def __init__(self, code: CodeType, node: Definition | ast.Lambda | ast.GeneratorExp) -> None:
        self.positions: list[Position] = list(code.co_positions())
        self.is_expression = not isinstance(node, Definition)
        if isinstance(node, Definition):
            self.body = node.body
        else:
            value = node.body if isinstance(node, ast.Lambda) else node.elt
            self.body = [ast.copy_location(ast.Return(value), value)]
        self.parents = dict(_nesting(self.body, None))
        self._statements: dict[int, ast.stmt | None] = {}

    def statement_at(self, offset: int) -> ast.stmt | None:
        """The innermost one that has the instruction at this offset."""
        if offset not in self._statements:
            line, _, column, _ = self.positions[offset // 2]
            place = (line or 0, column or 0)
            around = [each for each in self.parents if _start(each) <= place < _end(each)]
            self._statements[offset] = around[-1] if around else None
        return self._statements[offset]

    def around(self, statement: ast.stmt) -> Iterator[ast.stmt]:
        """The statements that it is in, from the inside out."""
        parent = self.parents.get(statement)
        while parent is not None:
            yield parent
            parent = self.parents[parent]

    def lines_cut_off_by(self, exit: ast.stmt) -> int:
        """How many lines follow it in the function or the loop that it leaves."""
        loops = (each for each in self.around(exit) if isinstance(each, ast.For | ast.While))
        left = self.body[-1] if isinstance(exit, ast.Return) else next(loops, exit)
        return last_line(left) - last_line(exit)


_functions: dict[int, tuple[CodeType, Function | None]] = {}


def function_of(code: CodeType) -> Function | None:
    """None unless it is the engine's own code, and its source can be read."""
    if id(code) not in _functions:  # The code is kept, so that its id is not used again.
        node = _node_of(code) if _is_engines(code.co_filename) else None
        _functions[id(code)] = code, Function(code, node) if node else None
    return _functions[id(code)][1]


def settle(backend: str) -> None:
    """Keep the syntax trees from slowing later runs, once nothing else of a replay is alive.

    An engine that collects garbage as it starts has had its imports frozen, and would now go
    through these trees each time instead. Only a process that the engine has to itself may be
    frozen: in a user's, whatever is alive now would never be collected.
    """
    if _parsed.cache_info().currsize:
        _parsed.cache_clear()
        if any(each.name == backend and each.patches_process for each in registry.records()):
            gc.collect()
            gc.freeze()


def expression_of(statement: ast.stmt) -> ast.expr | None:
    """What the statement itself works out, apart from any block in it."""
    if isinstance(statement, ast.If | ast.While):
        return statement.test
    if isinstance(statement, ast.AugAssign):
        return ast.BinOp(statement.target, statement.op, statement.value)
    if isinstance(statement, ast.Return | ast.Assign | ast.AnnAssign | ast.Expr):
        return statement.value
    return None


@functools.lru_cache(maxsize=16384)
def targets_of(statement: ast.stmt) -> tuple[ast.Name | ast.Attribute, ...]:
    """The names and attributes that it sets."""
    heads = (each for each in ast.iter_child_nodes(statement) if not isinstance(each, ast.stmt))
    nodes = (node for head in heads if not _is_clause(head) for node in ast.walk(head))
    return tuple(
        node
        for node in nodes
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store)
    )


@functools.cache
def _is_engines(filename: str) -> bool:
    shown = short_path(filename)
    if any(Path(filename).resolve().is_relative_to(_OURS / each) for each in _OUR_FOLDERS):
        return shown.startswith("backend/builtin/")
    packages = {record.package for record in registry.records()}
    return shown.partition("/")[0] in packages or not is_library(filename)


def _node_of(code: CodeType) -> Definition | ast.Lambda | ast.GeneratorExp | None:
    line, pending = code.co_firstlineno, [_parsed(text_of(code))]
    while pending:
        node = pending.pop()
        if isinstance(node, Definition) and (node.name, span(node)[0]) == (code.co_name, line):
            return node
        if (
            isinstance(node, ast.Lambda | ast.GeneratorExp)
            and _UNNAMED[type(node)] == code.co_name
            and node.lineno == line
        ):
            return node
        pending += [each for each in ast.iter_child_nodes(node) if _may_have(each, line)]
    return None


def _may_have(node: ast.AST, line: int) -> bool:
    if isinstance(node, Definition):
        return line in span(node)
    return getattr(node, "lineno", line) <= line <= getattr(node, "end_lineno", line)


@functools.lru_cache(maxsize=256)
def _parsed(text: str) -> ast.AST:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError):  # The file has been edited since it was imported.
        return ast.Module([], [])


def _nesting(
    nodes: list[ast.stmt] | Iterator[ast.AST], parent: ast.stmt | None
) -> Iterator[tuple[ast.stmt, ast.stmt | None]]:
    for node in nodes:
        if isinstance(node, ast.stmt):
            yield node, parent
            if not isinstance(node, Definition | ast.ClassDef):
                yield from _nesting(ast.iter_child_nodes(node), node)
        elif _is_clause(node):
            yield from _nesting(ast.iter_child_nodes(node), parent)


def _is_clause(node: ast.AST) -> bool:
    return isinstance(node, ast.ExceptHandler | ast.match_case)


def _start(node: ast.stmt) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _end(node: ast.stmt) -> tuple[int, int]:
    return last_line(node), node.end_col_offset or 0

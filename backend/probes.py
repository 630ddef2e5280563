"""Tell which of some chosen statements run, by a call that is compiled in before each.

A tracer would see the same. But before Python 3.12 any tracer slows all of the engine's code,
and a search under coverage.py makes a third of the runs. A probe costs only where it stands.
"""

import ast
import builtins
from collections.abc import Collection

Statement = tuple[str, int]
"""A file's absolute path, and the first line of a statement in it."""

_NAME = "__slotsim_ran__"
_BLOCKS = ("body", "orelse", "finalbody")
_ran: set[Statement] = set()


def take() -> frozenset[Statement]:
    """The probed statements that have run in this process since the last call."""
    ran = frozenset(_ran)
    _ran.clear()
    return ran


def plant(tree: ast.Module, path: str, lines: Collection[int]) -> ast.Module:
    """The module with a probe before each statement that starts on one of these lines."""
    setattr(builtins, _NAME, _ran.add)
    for node in list(ast.walk(tree)):
        for field in _BLOCKS:
            block = getattr(node, field, None)
            if isinstance(block, list):
                block[:] = [part for each in block for part in _probed(each, path, lines)]
    return ast.fix_missing_locations(tree)


def can_be_probed(statement: ast.stmt) -> bool:
    """Nothing may come before a docstring or a `__future__` import."""
    if isinstance(statement, ast.Expr):
        return not isinstance(statement.value, ast.Constant)
    return not (isinstance(statement, ast.ImportFrom) and statement.module == "__future__")


def _probed(statement: ast.stmt, path: str, lines: Collection[int]) -> list[ast.stmt]:
    if statement.lineno not in lines or not can_be_probed(statement):
        return [statement]
    place = ast.Tuple([ast.Constant(path), ast.Constant(statement.lineno)], ast.Load())
    probe = ast.Expr(ast.Call(ast.Name(_NAME, ast.Load()), [place], []))
    return [ast.copy_location(probe, statement), statement]

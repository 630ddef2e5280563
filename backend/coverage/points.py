"""The points of a module at which coverage is taken.

A point is the start of a straight run of statements in a function, a statement that gives a slot
or a lock back, or an `if` with no `else` whose test has failed.
"""

import ast
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

GIVES_BACK = re.compile(r"_?(free|release|dec_\w*lock|unlock|relinquish)(_|$)")

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_CLAUSES = (ast.ExceptHandler, ast.match_case)
_SKIPPING_DECORATORS = {"cache", "lru_cache", "jit", "njit", "compile", "script"}
"""Such a body runs once in a process, or is read by a compiler."""
_INDEX_BITS = 19


class Point(NamedTuple):
    statement: ast.stmt
    function: str
    lines: int
    """How many statements run from here to the next point. None do at an `if` that has failed."""
    call: str = ""
    """Of a give-back: the name that it calls."""


def file_key(file: str) -> int:
    """What the numbers of a file's points share. `file` is its path as findings show it."""
    return zlib.crc32(file.encode())


def key_of(number: int) -> int:
    return number >> (_INDEX_BITS + 1)


def is_give_back(number: int) -> bool:
    return bool(number & 1)


def points_of(tree: ast.Module, file: str) -> dict[int, Point]:
    """By their numbers, which depend only on the file's name and text."""
    first = file_key(file) << _INDEX_BITS
    found = enumerate(_in_block(tree.body, "", is_run=False), first)
    return {index << 1 | bool(point.call): point for index, point in found}


def _in_block(block: list[ast.stmt], scope: str, *, is_run: bool) -> Iterator[Point]:
    """What runs on import has no points."""
    runs: list[list[ast.stmt]] = []
    for statement in filter(_has_code, block):
        if not runs or _given_back(statement) or next(_blocks(runs[-1][-1]), None):
            runs.append([])
        runs[-1].append(statement)
    for run in runs:
        if is_run:
            yield Point(run[0], scope, len(run), _given_back(run[0]))
        last = run[-1]
        if isinstance(last, (*FUNCTIONS, ast.ClassDef)):
            if not _is_skipped(last):
                name = f"{scope}.{last.name}".lstrip(".")
                yield from _in_block(last.body, name, is_run=not isinstance(last, ast.ClassDef))
            continue
        for inner in _blocks(last):
            yield from _in_block(inner, scope, is_run=is_run)
        if is_run and isinstance(last, ast.If) and not last.orelse:
            yield Point(last, scope, 0)


def _blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    for _, value in ast.iter_fields(node):
        if isinstance(value, list) and value and isinstance(value[0], ast.stmt):
            yield value
        elif isinstance(value, list) and value and isinstance(value[0], _CLAUSES):
            yield from (clause.body for clause in value)


def _has_code(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr):
        return not isinstance(statement.value, ast.Constant)
    if isinstance(statement, ast.AnnAssign):
        return statement.value is not None
    return not isinstance(statement, ast.Global | ast.Nonlocal)


def _is_skipped(definition: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> bool:
    """The collector decides when a finalizer runs."""
    names = {_name_of(getattr(each, "func", each)) for each in definition.decorator_list}
    return definition.name == "__del__" or bool(names & _SKIPPING_DECORATORS)


def _given_back(statement: ast.stmt) -> str:
    is_call = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
    name = _name_of(statement.value.func) if is_call else ""  # type: ignore[attr-defined]
    return name if GIVES_BACK.match(name) else ""


def _name_of(node: ast.expr) -> str:
    name: str = getattr(node, "attr", getattr(node, "id", ""))
    return name

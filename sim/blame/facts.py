"""What a statement reads, writes and calls, as far as its text tells."""

import ast
import builtins
import functools
import re
from typing import NamedTuple

from slotsim.sim.blame.source import own_parts, walk

_FREES = re.compile(r"(^|_)(free|release|relinquish|dealloc\w*|reclaim|give_back|cleanup)(_|$)")
ENDS_A_HOLDER = re.compile(r"(^|_)(release|cleanup)(_|$)")
_UNLOCKS = re.compile(r"(^|_)(unlock|unpin|unref|decref|(dec|release|drop)_\w*(lock|ref)s?)(_|$)")
"""Engines name their give-backs alike. One that is named otherwise only gets fewer clues."""

_ONLY_PREPARES = re.compile(r"(^|_)(open|begin|prepare|can|should|is|has|num)(_|$)")
_MAKES_RECORD = re.compile(r"\.?_?([A-Z]|replace$)")
_FILLS = ("append", "extend", "add", "update", "insert", "remove", "pop", "popleft", "clear")


class Facts(NamedTuple):
    """A local is its name, and a field of any object is its name after a dot."""

    reads: frozenset[str]
    sets: frozenset[str]
    """What it gives a whole new value."""
    alters: frozenset[str]
    """What it changes a part of."""
    calls: frozenset[str]

    @property
    def stores(self) -> bool:
        return bool(self.alters) or any(name.startswith(".") for name in self.sets)


@functools.lru_cache(maxsize=1 << 15)
def facts_of(statement: ast.stmt) -> Facts:
    reads, sets, alters, calls = (set[str]() for _ in range(4))
    for node in own_parts(statement):
        if isinstance(node, ast.Name | ast.Attribute):
            is_read = isinstance(node.ctx, ast.Load)
            (reads if is_read else sets).add(_name_of(node))
        elif isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
            alters.add(_name_of(node.value))
        elif isinstance(node, ast.Call):
            name = _name_of(node.func)
            if not hasattr(builtins, name):
                calls.add(name.lstrip("."))
            if _MAKES_RECORD.match(name):
                alters.update(f".{each.arg}" for each in node.keywords)
            if isinstance(node.func, ast.Attribute) and node.func.attr in _FILLS:
                alters.add(_name_of(node.func.value))
    if isinstance(statement, ast.AugAssign):
        reads |= sets
    elif isinstance(statement, ast.FunctionDef):
        reads |= {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
    return Facts(*map(frozenset, (reads, sets, alters, calls)))


def unlocks(name: str) -> bool:
    return _UNLOCKS.search(name) is not None


def frees(name: str) -> bool:
    return _FREES.search(name) is not None and not (unlocks(name) or _ONLY_PREPARES.search(name))


def gives_back(name: str) -> bool:
    return frees(name) or unlocks(name)


def calls_in(block: list[ast.stmt]) -> list[tuple[ast.stmt, str]]:
    return [(each, name) for each in walk(block) for name in sorted(facts_of(each).calls)]


def brief(node: ast.AST, width: int = 70) -> str:
    """Its text on one line, in backticks. For an `if` or a loop, that of its head."""
    head = getattr(node, "test", None) if isinstance(node, ast.If | ast.While) else node
    words = ast.unparse(head or node).partition("\n")[0]
    return f"`{words if len(words) <= width else words[: width - 3] + '...'}`"


def _name_of(node: ast.expr) -> str:
    while isinstance(node, ast.Subscript):
        node = node.value
    if isinstance(node, ast.Attribute):
        return f".{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""

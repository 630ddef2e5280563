"""The source of a function that has run: its statements, its text, and new code made from it."""

import __future__

import ast
import functools
import inspect
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any

from slotsim.backend.edits import nested, text_of
from slotsim.sim.results import Excerpt

LINES_AROUND = 3
MOST_COLUMNS = 160

Definition = ast.FunctionDef | ast.AsyncFunctionDef
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


def parse(code: CodeType) -> Definition | None:
    """A fresh tree, with the file's own line numbers. None for a lambda, or with no source."""
    lines, first = _split(text_of(code)), code.co_firstlineno
    if code.co_name.startswith("<") or first > len(lines):
        return None
    indent = _indent(lines[first - 1])
    last = max(end or 0 for each in (code, *nested(code)) for _, end, _, _ in each.co_positions())
    while last < len(lines) and (not lines[last].strip() or _indent(lines[last]) > indent):
        last += 1
    # A method is parsed inside a block, since to dedent it would change its strings.
    opening = "if 1:\n" * (indent > 0)
    try:
        tree = ast.parse(
            "\n" * (first - 1 - (indent > 0)) + opening + "\n".join(lines[first - 1 : last])
        )
    except (SyntaxError, ValueError):
        return None
    node = next((each for each in ast.walk(tree) if isinstance(each, Definition)), None)
    return node if node and node.name == code.co_name else None


@functools.lru_cache(maxsize=4096)
def statements_of(code: CodeType) -> Mapping[int, ast.stmt]:
    """The innermost statement that each line is part of. Nobody may change these."""
    definition, found = parse(code), dict[int, ast.stmt]()
    for statement in walk(definition.body) if definition else ():
        found |= dict.fromkeys(range(statement.lineno, (statement.end_lineno or 0) + 1), statement)
    return found


def walk(block: list[Any]) -> Iterator[ast.stmt]:
    """Each statement before those in it, without the bodies of inner functions."""
    for node in block:
        if isinstance(node, ast.stmt):
            yield node
        if not isinstance(node, Definition | ast.ClassDef):
            for inner in blocks_in(node):
                yield from walk(inner)


def blocks_in(node: ast.AST) -> list[list[Any]]:
    return [block for name in _BLOCKS if isinstance(block := getattr(node, name, None), list)]


def after(
    statement: ast.stmt, statements: list[ast.stmt], *, outward: bool = True
) -> Iterator[ast.stmt]:
    """The rest of its block, and then of each block around that."""
    for parent in statements:
        for block in blocks_in(parent):
            if statement in block:
                yield from block[block.index(statement) + 1 :]
                if outward:
                    yield from [parent] * isinstance(parent, ast.For | ast.While)
                    yield from after(parent, statements)
                return
    yield from (
        each
        for each in statements
        if each.lineno > (statement.end_lineno or 0) and each.col_offset <= statement.col_offset
    )


def own_parts(statement: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a statement, without the statements in it."""
    for child in ast.iter_child_nodes(statement):
        if not isinstance(child, ast.stmt):
            yield child
            yield from own_parts(child)


def compiled(definition: Definition, like: CodeType) -> CodeType:
    """Code that can take the place of `like` in its function."""
    cells = ", ".join(name for name in like.co_freevars if name != "__class__")
    owner = like.co_qualname.split(".")[-2:-1]
    # The class mangles private names as the real one does, and gives `super()` its cell.
    name = owner[0] if owner and owner[0].isidentifier() else "Owner"
    # A method that names its own class must go on finding it among the globals.
    scope = "pass" if name in like.co_freevars else f"global {name}"
    tree: Any = ast.parse(f"def outer({cells}):\n {scope}\n class {name}: pass")
    definition.body += ast.parse(f"if 0: [{', '.join(like.co_freevars)}]").body
    tree.body[0].body[1].body = [definition]
    flags = like.co_flags & __future__.annotations.compiler_flag
    module = compile(
        ast.fix_missing_locations(tree), like.co_filename, "exec", flags, dont_inherit=True
    )
    code = next(each for each in nested(module) if each.co_qualname.endswith(f".{like.co_name}"))
    return code.replace(co_qualname=like.co_qualname)


def function_of(code: CodeType, namespace: Mapping[str, Any]) -> FunctionType | None:
    """The live function with this code, under its decorators, given its module's names."""
    found: Any = None
    for name in code.co_qualname.split("."):
        found = namespace.get(name)
        namespace = vars(found) if isinstance(found, type) else {}
    found = found.fget if isinstance(found, property) else found
    found = inspect.unwrap(found, stop=lambda each: getattr(each, "__code__", None) is code)
    return found if isinstance(found, FunctionType) and found.__code__ is code else None


def excerpt(text: str, line: int) -> Excerpt | None:
    first = max(line - LINES_AROUND, 1)
    lines = _split(text)[first - 1 : line + LINES_AROUND]
    shown = tuple(each.rstrip().expandtabs(4)[:MOST_COLUMNS] for each in lines)
    return Excerpt(first, shown) if len(shown) > line - first else None


@functools.lru_cache(maxsize=64)
def _split(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())

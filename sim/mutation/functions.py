"""A module's functions and methods, by the names that their code objects have."""

import ast
from collections.abc import Iterator

from slotsim.errors import SlotsimError

Definition = ast.FunctionDef | ast.AsyncFunctionDef


def parse_module(text: str, path: str) -> ast.Module:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None) or 1
        raise SlotsimError(f"{path}, line {line}: not valid Python ({error.args[0]}).") from None


def functions_in(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, Definition]]:
    """The outermost ones only: a nested function is a part of the one around it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Definition):
            yield prefix + child.name, child
        elif isinstance(child, ast.ClassDef):
            yield from functions_in(child, f"{prefix}{child.name}.")
        elif not isinstance(child, ast.expr):
            yield from functions_in(child, prefix)


def span(function: Definition) -> range:
    """Its line numbers, from its first decorator on."""
    first = min(node.lineno for node in (function, *function.decorator_list))
    return range(first, last_line(function) + 1)


def last_line(node: ast.stmt | ast.expr) -> int:
    return node.end_lineno or node.lineno


def parse_function(text: str, first_line: int) -> Definition:
    """One function's text, as indented in its file, with the file's line numbers."""
    indented = text[0] in " \t"
    tree = ast.parse(f"if 1:\n{text}" if indented else text)
    ast.increment_lineno(tree, first_line - 1 - indented)
    return next(functions_in(tree))[1]


def is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)

"""Which lines of a file a change has changed, and which statement shows that each has run."""

import ast
import difflib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from slotsim.backend.probes import can_be_probed, terms_of
from slotsim.sim.mutation.functions import Definition, functions_in, last_line, span

_LEAD_LINES = 4


def changed_lines(before: str, after: str) -> tuple[dict[int, tuple[int, str]], frozenset[int]]:
    """Each changed line of code with its statement's line and its function, and what to probe.

    That is all of the statements of a changed function: a run that gets to the guard above a
    changed line is a good one to vary.
    """
    old_tree, tree = _parsed(before), _parsed(after)
    old, new = before.split("\n"), after.split("\n")
    statements, old_statements = _code_of(tree, new), _code_of(old_tree, old)
    changed: dict[int, int] = {}
    for tag, old_start, old_end, start, end in difflib.SequenceMatcher(
        None, old, new
    ).get_opcodes():
        if tag == "equal":
            continue
        lines = [line for line in range(start + 1, end + 1) if line in statements]
        deleted = [old[index] for index in range(old_start, old_end) if index + 1 in old_statements]
        if deleted and not lines:
            lines = _beside_gap(deleted[0], start, new, sorted(statements))
        changed |= {line: statements[line] for line in lines}
    functions = [(name, span(function)) for name, function in functions_in(tree)]
    near = {line: name for name, lines in functions if changed.keys() & lines for line in lines}
    probed = frozenset(statements[line] for line in (*changed, *near) if line in statements)
    return {line: (first, near.get(line, "")) for line, first in changed.items()}, probed


def new_terms(before: str, after: str) -> Iterator[tuple[ast.expr, bool]]:
    """Those that their function now tests more often, each with the truth at which it decides."""
    old, new = list(_tested_in(before)), list(_tested_in(after))
    added = Counter(key for key, _, _ in new) - Counter(key for key, _, _ in old)
    return ((term, truth) for key, term, truth in new if truth is not None and key in added)


def _tested_in(text: str) -> Iterator[tuple[tuple[str, str], ast.expr, bool | None]]:
    """With the whole tests, which have no such truth, since one may become a term."""
    for name, function in functions_in(_parsed(text)):
        for node in ast.walk(function):
            if isinstance(node, ast.If | ast.While):
                yield (name, ast.unparse(node.test)), node.test, None
            for joined, index in terms_of(node):
                if not isinstance(term := joined.values[index], ast.BoolOp):
                    yield (name, ast.unparse(term)), term, isinstance(joined.op, ast.Or)


def code_around(text: str, changed: Collection[int]) -> tuple[str, str]:
    """The changed lines with what leads up to them, and the whole functions that they are in."""
    lines, near, whole = text.split("\n"), [], []
    for name, function in functions_in(_parsed(text)):
        if own := [line for line in changed if line in span(function)]:
            shown = {each for line in own for each in range(line - _LEAD_LINES, line + 2)}
            for node in ast.walk(function):
                if isinstance(node, ast.If) and any(
                    node.lineno < at <= last_line(node) for at in own
                ):
                    shown.update(range(node.lineno, last_line(node.test) + 1))
            near += [name, *(lines[line - 1] for line in span(function) if line in shown)]
            whole += [lines[line - 1] for line in span(function)]
    return "\n".join(near), "\n".join(whole)


def _statements(node: ast.AST) -> Iterator[tuple[int, int | None]]:
    """Lines, each with its statement's line. An inner statement comes later, and so wins."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            lines = range(child.lineno, last_line(child) + 1)
            first = child.lineno if can_be_probed(child) else None
            if isinstance(child, Definition):
                # A function's heading runs on import, but is tested only by a call.
                inner = (each.lineno for each in child.body if can_be_probed(each))
                lines, first = span(child), next(inner, None)
            yield from ((line, first) for line in lines)
        elif isinstance(child, ast.ExceptHandler | ast.match_case):
            heading = child.lineno if isinstance(child, ast.ExceptHandler) else child.pattern.lineno
            start = child.body[0].lineno
            first = start if can_be_probed(child.body[0]) else None
            yield from ((line, first) for line in range(heading, start))
        if not isinstance(child, ast.expr):
            yield from _statements(child)


def _parsed(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError):
        return ast.Module([], [])  # If the engine imports it, that says what is wrong and where.


def _code_of(tree: ast.Module, texts: Sequence[str]) -> dict[int, int]:
    """The lines that are neither blank, a comment nor a docstring, each with its statement's."""
    return {
        line: first
        for line, first in dict(_statements(tree)).items()
        if first and texts[line - 1].partition("#")[0].strip() not in ("", "else:", "finally:")
    }


def _beside_gap(deleted: str, gap: int, new: Sequence[str], code: Sequence[int]) -> list[int]:
    """Deleted code has no line, so its neighbour in the same block stands for it."""
    beside = [line for line in code if line > gap][:1] + [line for line in code if line <= gap][-1:]
    same_block = [line for line in beside if _indent(new[line - 1]) == _indent(deleted)]
    return (same_block or beside[::-1])[:1]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())

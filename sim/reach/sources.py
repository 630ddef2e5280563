"""Hold the points that a search has hit against the engine's source."""

import ast
import contextlib
import importlib.util
import sys
from collections.abc import Iterator, Set

from slotsim.backend import bytecode, registry
from slotsim.backend.code import code_of
from slotsim.backend.coverage import points
from slotsim.backend.protocol import Target
from slotsim.sim.reach.records import GiveBack, Reach

_Site = tuple[int, str, int, int, str, int, str]
"""A give-back's number, call, first and last line, function, function's line, and guards."""


class Sources:
    """The ownership code, read before a search, since a checkout may be edited during one."""

    def __init__(self, target: Target) -> None:
        code = code_of(target)
        self._rules, self._is_whole = registry.record_of(target).give_backs, bool(code.package)
        self._texts: dict[str, str] = {}
        for file in code.files():
            with contextlib.suppress(OSError, SyntaxError, UnicodeError):  # It is never imported.
                self._texts[file] = importlib.util.decode_source((code.root / file).read_bytes())

    def reach_of(self, hits: Set[int]) -> Reach:
        """Of the modules beside a user's backend, only those that ran are taken for its own."""
        reached = total = 0
        give_backs, keys = [], set(map(points.key_of, hits))
        for file, text in self._texts.items():
            if not (self._is_whole or points.file_key(file) in keys):
                continue
            lines, sites = _kept_outline(file, text)
            total += sum(lines.values())
            reached += sum(count for number, count in lines.items() if number in hits)
            give_backs += [
                GiveBack(
                    file=file,
                    line=first,
                    last_line=last,
                    function=function,
                    function_line=head,
                    guards=guards,
                    has_run=number in hits,
                    behind=self._rules.feature_behind(file, function, guards),
                )
                for number, call, first, last, function, head, guards in sites
                if self._rules.counts(file, call)
            ]
        return Reach(
            reached_lines=reached,
            total_lines=total,
            give_backs=tuple(give_backs),
            texts={each.file: self._texts[each.file] for each in give_backs if not each.has_run},
        )


def _kept_outline(file: str, text: str) -> tuple[dict[int, int], list[_Site]]:
    key = f"{bytecode.version_of(points, sys.modules[__name__])} outline {file}\n{text}"
    return bytecode.kept(key, lambda: _outline(file, text))


def _outline(file: str, text: str) -> tuple[dict[int, int], list[_Site]]:
    """The lines at each point, and the give-backs."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return {}, []
    found, sites = points.points_of(tree, file), []
    for number, (statement, function, _, call) in found.items():
        if call:
            first, last = statement.lineno, statement.end_lineno or 0
            around = list(_around(tree, statement))
            heads = [each.lineno for each, _ in around if isinstance(each, points.FUNCTIONS)]
            guards = "\n".join(_guard(node, field) for node, field in around)
            sites.append((number, call, first, last, function, heads[-1], guards))
    return {number: point.lines for number, point in found.items() if point.lines}, sites


def _guard(node: ast.AST, field: str) -> str:
    if isinstance(node, ast.If):
        return f"{'if' if field == 'body' else 'unless'} {ast.unparse(node.test)}"
    if isinstance(node, ast.Try) and field == "handlers":
        return f"if {ast.unparse(node.body[0])} raises"
    return ""


def _around(node: ast.AST, statement: ast.stmt) -> Iterator[tuple[ast.AST, str]]:
    """The nodes that hold it, outermost first, each with the field in which it does."""
    for field, children in ast.iter_fields(node):
        for child in children if isinstance(children, list) else ():
            first, last = getattr(child, "lineno", 0), getattr(child, "end_lineno", sys.maxsize)
            is_block = isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case)
            if is_block and first <= statement.lineno <= last:
                yield node, field
                yield from _around(child, statement)

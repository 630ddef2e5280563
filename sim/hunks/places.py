"""Where in the changed code a hunk is, and what undoing some hunks makes of their functions."""

import ast
import functools
from collections.abc import Collection, Mapping
from typing import NamedTuple

from slotsim.sim.hunks.diff import Piece, Source, code_in
from slotsim.sim.mutation.functions import Definition, functions_in, span
from slotsim.sim.mutation.records import Swap


class Function(NamedTuple):
    qualname: str
    lines: range
    """Indices in the change's file, from its first decorator on."""
    indent: int


def function_of(piece: Piece) -> Function | None:
    """The function that has all of the hunk in it, and is there on both sides."""
    code = [index for index in piece.new if code_in([piece.source.new[index]])]
    restored = code_in(piece.removed)
    for function in _functions_in(piece.source):
        lines = function.lines
        if code:
            if lines.start <= code[0] and code[-1] < lines.stop:
                return function if restored or code[0] > lines.start else None
        elif lines.start < piece.new.start <= _with_blanks(piece.source, lines).stop:
            is_inside = not restored or _indent(restored[0]) > function.indent
            return function if is_inside or piece.new.start < lines.stop else None
    return None


def line_of(piece: Piece) -> int:
    """Its first line of code. For lines that are gone, the one that now stands in their place."""
    code = (index for index in piece.new if code_in([piece.source.new[index]]))
    function = function_of(piece)
    last = function.lines.stop if function else len(piece.source.new)
    return max(min(next(code, piece.new.start) + 1, last), 1)


def swaps_for(pieces: Collection[Piece], modules: Mapping[str, str]) -> list[Swap] | None:
    """New text for live functions, or None if these hunks do more than change functions' code."""
    by_function: dict[tuple[Source, Function], list[Piece]] = {}
    for piece in sorted(pieces, key=lambda each: each.old.start):
        function = function_of(piece) if piece.source.file.path in modules else None
        if function is None:
            return None
        by_function.setdefault((piece.source, function), []).append(piece)
    swaps = []
    for (source, function), own in by_function.items():
        start = min(function.lines.start, own[0].new.start)
        original = source.part_undone((), function.lines)
        undone = source.part_undone(own, range(start, function.lines.stop))
        if _heading(undone) != _heading(original):
            return None
        swaps.append(
            Swap(
                module=modules[source.file.path],
                qualname=function.qualname,
                first_line=function.lines.start + 1,
                original=original,
                mutated=undone.lstrip("\n"),
            )
        )
    return swaps


@functools.lru_cache(maxsize=64)
def parses(text: str) -> bool:
    return _tree(text) is not None


def _heading(text: str) -> list[str] | None:
    """What is worked out as a function is defined, if the text is that of just one function."""
    text = text.lstrip("\n")
    tree = _tree(f"if 1:\n{text}" if text[:1].isspace() else text)
    body = tree.body if tree else []
    body = body[0].body if len(body) == 1 and isinstance(body[0], ast.If) else body
    if len(body) != 1 or not isinstance(function := body[0], Definition):
        return None
    defaults = (*function.args.defaults, *function.args.kw_defaults, *function.decorator_list)
    return [function.name, *(ast.dump(each) for each in defaults if each)]


@functools.lru_cache(maxsize=4096)
def _functions_in(source: Source) -> list[Function]:
    tree = _tree(source.file.after or "")
    return [
        Function(name, range(span(node).start - 1, span(node).stop - 1), node.col_offset)
        for name, node in (functions_in(tree) if tree else ())
    ]


def _tree(text: str) -> ast.Module | None:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError):
        return None


def _with_blanks(source: Source, lines: range) -> range:
    stop = lines.stop
    while stop < len(source.new) and not code_in([source.new[stop]]):
        stop += 1
    return range(lines.start, stop)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())

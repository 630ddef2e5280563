"""Compile all the faults into SGLang at once, each behind a switch that notes when it is reached.

The switches go in as a file is compiled, so its text, its lines and slotsim's own probes stay as
they are. This imports nothing of slotsim, since the first release is measured with it too.
"""

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

Span = tuple[str, int, int, int, int]

_SWITCH = "__fault__"

on: set[str] = set()
reached: set[str] = set()
"""The faults whose place has run, whether they were on or not."""


class Fault(Struct, frozen=True):
    name: str
    operator: str
    """`drop`, `repeat`, `flip` or `undo`."""
    file: str
    """Below `sglang/srt`."""
    function: str
    span: Span
    half: str
    new: str = "pass"
    """What `drop` or `undo` puts in its place."""


def span_of(node: Any) -> Span:
    return type(node).__name__, node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def install(faults: Iterable[Fault]) -> None:
    """Bytecode that is written from now on has the switches, so use a cache of its own."""
    by_file, usual = defaultdict(list), builtins.compile
    for fault in faults:
        by_file[fault.file].append(fault)

    def compile_(source: Any, filename: Any, mode: str, flags: int = 0, *rest: Any, **named: Any):
        here = by_file.get(str(filename).rpartition("/sglang/srt/")[2])
        # An import gives bytes, and probes a tree. Text is a cure's, which must cost no more.
        if here and not (flags & ast.PyCF_ONLY_AST or isinstance(source, str)):
            source = switched(source if isinstance(source, ast.AST) else ast.parse(source), here)
        return usual(source, filename, mode, flags, *rest, **named)

    vars(builtins).update({"compile": compile_, _SWITCH: _is_on})


def switched(tree: ast.AST, faults: Iterable[Fault]) -> ast.AST:
    return ast.fix_missing_locations(_Switcher(faults).visit(tree))


def _is_on(name: str) -> bool:
    reached.add(name)
    return name in on


class _Switcher(ast.NodeTransformer):
    def __init__(self, faults: Iterable[Fault]) -> None:
        self._at: dict[Span, list[Fault]] = defaultdict(list)
        for fault in faults:
            self._at[fault.span].append(fault)

    def visit(self, node: Any) -> Any:
        self.generic_visit(node)
        faults = self._at.get(span_of(node)) if hasattr(node, "end_col_offset") else None
        if not faults or _is_probe(node):
            return node
        changed = node
        for fault in faults:
            changed = ast.copy_location(_behind_switch(fault, changed, node), node)
        return changed


def _behind_switch(fault: Fault, usual: Any, original: Any) -> ast.AST:
    is_on = ast.Call(ast.Name(_SWITCH, ast.Load()), [ast.Constant(fault.name)], [])
    if fault.operator == "flip":
        test = ast.Compare(is_on, [ast.Eq()], [ast.UnaryOp(ast.Not(), usual.test)])
        return ast.If(ast.copy_location(test, usual.test), usual.body, usual.orelse)
    if fault.operator == "repeat":
        return ast.If(is_on, [original, original], [usual])
    new: Any = ast.parse(fault.new).body[0]
    for each in ast.walk(new):
        ast.copy_location(each, usual)
    if isinstance(usual, ast.expr):
        return ast.IfExp(is_on, new.value, usual)
    return ast.If(is_on, [new], [usual])


def _is_probe(node: ast.AST) -> bool:
    """slotsim gives a probe the place of what it watches."""
    call = node.value if isinstance(node, ast.Expr) else node
    return isinstance(call, ast.Call) and getattr(call.func, "id", "").startswith("__slotsim")

"""The faults of SGLang 1.0.1 that measure the search, and their split into two halves.

Each statement that gives a slot or a lock back is dropped, and is repeated. The nearest `if`
around it is flipped. The fixes of fixes.toml are undone.

A hash of file and function decides the half, so that the faults of one function stay together.
The rule was fixed before any fault was run. To change it is to give up the held-out half.
"""

import ast
import hashlib
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from switches import Fault, span_of

RELEASE = "1.0.1"

# Frozen with the split, whatever slotsim itself comes to call a give-back.
_GIVES_BACK = re.compile(r"_?(free|release|dec_\w*lock|unlock|relinquish)(_|$)")
_NOT_A_SLOT = re.compile(
    r"^release$|free_group|mm_inputs|features|proxies|occupation|layout|hisparse|host_resources"
)
_FOLDERS = ("managers", "mem_cache", "session", "disaggregation")
_ELSEWHERE = re.compile(
    r"/(storage|ascend|mori|nixl|encoder|sparsity|engram)/"
    r"|multimodal|mm_|embedding_cache|tokenizer|hisparse|page_interleave"
)
_SCOPES = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def faults_of(srt: Path) -> list[Fault]:
    """`srt` is that folder of the release."""
    paths = sorted(path for folder in _FOLDERS for path in (srt / folder).rglob("*.py"))
    files = (str(path.relative_to(srt)) for path in paths)
    made = [f for file in files if not _ELSEWHERE.search(file) for f in made_in(srt, file)]
    fixes = tomllib.loads(Path(__file__).with_name("fixes.toml").read_text())["fixes"]
    return [*dict.fromkeys(made), *(_undone(srt, fix) for fix in fixes)]


def half_of(file: str, function: str) -> str:
    is_odd = hashlib.sha256(f"{file} {function}".encode()).digest()[0] % 2
    return "held-out" if is_odd else "tuning"


def made_in(srt: Path, file: str) -> Iterator[Fault]:
    for node, function, guard in _walk(ast.parse((srt / file).read_text())):
        if isinstance(node, ast.Expr) and _gives_back(node.value):
            for operator, place in (("drop", node), ("repeat", node), ("flip", guard)):
                if place is not None:
                    name, half = f"{operator} {file}:{place.lineno}", half_of(file, function)
                    yield Fault(name, operator, file, function, span_of(place), half)


def _undone(srt: Path, fix: dict[str, Any]) -> Fault:
    file = fix["file"]
    node, function = next(
        (node, function)
        for node, function, _ in _walk(ast.parse((srt / file).read_text()))
        if getattr(node, "lineno", 0) == fix["line"] and ast.unparse(node) == fix["old"]
    )
    half = "tuning" if fix.get("in_view") else half_of(file, function)
    return Fault(f"undo {fix['name']}", "undo", file, function, span_of(node), half, fix["new"])


def _gives_back(value: ast.expr) -> bool:
    name = ast.unparse(value.func).rpartition(".")[2] if isinstance(value, ast.Call) else ""
    return bool(_GIVES_BACK.match(name)) and not _NOT_A_SLOT.search(name)


def _walk(
    node: ast.AST, function: str = "", guard: ast.If | None = None
) -> Iterator[tuple[ast.AST, str, ast.If | None]]:
    """Each node, with the function and the nearest `if` that it is in."""
    yield node, function, guard
    if isinstance(node, _SCOPES):
        function, guard = f"{function}.{node.name}".lstrip("."), None
    for child in ast.iter_child_nodes(node):
        yield from _walk(child, function, node if isinstance(node, ast.If) else guard)

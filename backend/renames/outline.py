"""Outline what a Python file defines, in terms that outlast a change of name."""

import ast
import functools
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct

Kind = Literal["class", "function", "field"]

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_WORD_OF: dict[type, str] = {
    ast.Name: "id",
    ast.Attribute: "attr",
    ast.arg: "arg",
    ast.keyword: "arg",
}
_DEFINITION = re.compile(r"(?:def|class) (\w+)(?=[(:\[])")
_FIELDS = (re.compile(r"self\.(\w+)\b(?!\()"), re.compile(r"\n    (\w+) ?[:=]"))


class Outline(Struct, frozen=True):
    place: str
    kind: Kind
    words: frozenset[str]
    """What a function takes, calls and reads, a class's members, or how a field is used."""
    parameters: tuple[str, ...] = ()
    forwards_to: str | None = None
    """The name that a function passes its call on to, if it does nothing else."""

    @property
    def file(self) -> str:
        return self.place.partition(":")[0]

    @property
    def name(self) -> str:
        return name_of(self.place)

    @property
    def scope(self) -> str:
        return scope_of(self.place)


def name_of(place: str) -> str:
    return place.rpartition(":")[2].rpartition(".")[2]


def scope_of(place: str) -> str:
    """Its class's place, or at the top level its file with a colon."""
    return place.removesuffix(name_of(place)).removesuffix(".")


@functools.lru_cache(maxsize=64)
def outlines_of(file: str, text: str | None) -> Mapping[str, Outline]:
    """By place. A file that does not parse has none, and its import will say what is wrong."""
    try:
        tree = ast.parse(text or "")
    except (SyntaxError, ValueError):
        return {}
    found: dict[str, Outline] = {}
    for outline in _outline(f"{file}:", tree):
        found.setdefault(outline.place, outline)  # A property's getter comes before its setter.
    return found


def defined_in(text: str) -> Counter[str]:
    """How often each name of a function or class is defined. This is far quicker than parsing."""
    return Counter(_DEFINITION.findall(text))


def sizes_in(text: str) -> Counter[str]:
    """The characters from each name's definitions to the next, to notice one that was emptied."""
    sizes: Counter[str] = Counter()
    parts = _DEFINITION.split(text)
    for name, body in zip(parts[1::2], parts[2::2], strict=True):
        sizes[name] += len(body)
    return sizes


def fields_in(text: str) -> set[str]:
    """Every name that may be a field. One that is only ever called is not set in this file."""
    return {name for pattern in _FIELDS for name in pattern.findall(text)}


def _outline(prefix: str, scope: ast.AST) -> Iterator[Outline]:
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, _Function):
            parameters = tuple(each.arg for each in (*node.args.posonlyargs, *node.args.args))
            words = _words(node) - _locals(node) - {"self", "cls", node.name}
            yield Outline(prefix + node.name, "function", words, parameters, _forwarded(node))
        elif isinstance(node, ast.ClassDef):
            place = prefix + node.name
            members = [*_outline(f"{place}.", node), *_fields(place, node)]
            yield Outline(place, "class", frozenset(m.name for m in members if m.scope == place))
            yield from members
        elif isinstance(node, ast.If | ast.Try):
            yield from _outline(prefix, node)


def _words(root: ast.AST) -> frozenset[str]:
    words = set()
    for node in ast.walk(root):
        if (key := _WORD_OF.get(type(node))) and (word := getattr(node, key)):
            words.add(word)
    return frozenset(words)


def _locals(function: _Function) -> set[str]:
    names = (node for node in ast.walk(function) if isinstance(node, ast.Name))
    return {node.id for node in names if isinstance(node.ctx, ast.Store)}


def _forwarded(function: _Function) -> str | None:
    """A docstring or a warning may come first, as where an old name is kept for outside callers."""
    values = [getattr(statement, "value", None) for statement in function.body]
    *before, last = (
        ast.unparse(value.func).rpartition(".")[2] if isinstance(value, ast.Call) else value
        for value in values
    )
    is_idle = all(isinstance(each, ast.Constant) or each in ("warn", "warning") for each in before)
    is_last = isinstance(function.body[-1], ast.Expr | ast.Return)
    return last if is_idle and is_last and isinstance(last, str) else None


def _fields(place: str, owner: ast.ClassDef) -> Iterator[Outline]:
    """Each use counts with the words beside it, so a field whose meaning changed is another."""
    uses: dict[str, set[str]] = {}
    stored, declarations = set(), set(owner.body)
    for parent in ast.walk(owner):
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "self":
                name = node.attr
            elif isinstance(node, ast.Name) and parent in declarations:
                name = node.id
            else:
                continue
            if isinstance(node.ctx, ast.Store):
                stored.add(name)
            beside = () if hasattr(parent, "body") else _words(parent) - {"self", name}
            uses.setdefault(name, set()).update({type(parent).__name__, *beside})
    for name in sorted(stored):
        yield Outline(f"{place}.{name}", "field", frozenset(uses[name]))

"""The faults of tuning.toml and held-out.toml, and how to plant one with no file changed.

It imports nothing of slotsim, so that the first release can be measured with it too.
"""

import ast
import contextlib
import functools
import gc
import importlib
import linecache
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import CodeType, FunctionType

import msgspec

HERE = Path(__file__).resolve().parent


class Edit(msgspec.Struct, frozen=True):
    file: str
    old: str
    """Text that the file has exactly once."""
    new: str


class Fault(msgspec.Struct, frozen=True):
    name: str
    operator: str
    kind: str
    """Of the finding that its witness shows."""
    function: str
    """The function that is edited."""
    witness: str
    """The text of a small scenario that shows it."""
    edits: tuple[Edit, ...]


def read_faults(name: str) -> list[Fault]:
    """Those of `tuning` or of `held-out`."""
    text = (HERE / f"{name}.toml").read_text()
    return msgspec.convert(tomllib.loads(text).get("faults", []), list[Fault])


@contextlib.contextmanager
def planted(edits: Sequence[Edit]) -> Iterator[None]:
    """Each edited file's functions run its new text, which is also what readers of source see."""
    with contextlib.ExitStack() as undo:
        for file in dict.fromkeys(edit.file for edit in edits):
            path, places = _functions_in(file)
            text = Path(path).read_text()
            for edit in (edit for edit in edits if edit.file == file):
                if text.count(edit.old) != 1:
                    raise SystemExit(f"{file} does not have {edit.old!r} exactly once.")
                text = text.replace(edit.old, edit.new)
            codes = _codes(text, path)
            linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
            undo.callback(linecache.cache.pop, path, None)
            for function, place in places:
                if place in codes and codes[place].co_freevars == function.__code__.co_freevars:
                    undo.callback(setattr, function, "__code__", function.__code__)
                    function.__code__ = codes[place]
        yield


def edited_function(fault: Fault) -> range:
    """Its lines, while the fault is planted."""
    edit = fault.edits[0]
    text = Path(_functions_in(edit.file)[0]).read_text()
    line = text[: text.index(edit.old) + len(edit.old.rstrip())].count("\n") + 1
    added = edit.new.count("\n") - edit.old.count("\n")
    named = (
        range(node.lineno, (node.end_lineno or 0) + 1)
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.FunctionDef) and node.name == fault.function
    )
    lines = next(each for each in named if line in each)
    return range(lines.start, lines.stop + added)


@functools.cache
def _functions_in(file: str) -> tuple[str, list[tuple[FunctionType, tuple[str, int]]]]:
    namespace = vars(importlib.import_module(file.removesuffix(".py").replace("/", ".")))
    path = namespace["__file__"]
    codes = _codes(Path(path).read_text(), path)
    places = {(code.co_qualname, code.co_firstlineno): place for place, code in codes.items()}
    gc.unfreeze()  # The collector does not look at frozen objects, even to list them.
    functions = [each for each in gc.get_referrers(namespace) if type(each) is FunctionType]
    gc.freeze()
    keys = [(each.__code__.co_qualname, each.__code__.co_firstlineno) for each in functions]
    return path, [(f, places[key]) for f, key in zip(functions, keys, strict=True) if key in places]


def _codes(text: str, path: str) -> dict[tuple[str, int], CodeType]:
    """By name, and by rank among those of that name, such as a property's getter and setter."""
    found, seen = {}, Counter[str]()
    pending = [compile(text, path, "exec", dont_inherit=True)]
    for code in pending:
        found[code.co_qualname, seen[code.co_qualname]] = code
        seen[code.co_qualname] += 1
        pending += [each for each in code.co_consts if isinstance(each, CodeType)]
    return found

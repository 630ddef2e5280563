"""Edit the functions of a loaded engine for the length of one run, with no file changed."""

import builtins
import contextlib
import functools
import gc
import importlib
import linecache
import os
import re
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from msgspec import Struct


class Edit(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    file: str
    """The end of the file's path, such as `sglang/srt/managers/scheduler.py`."""
    old: str
    """Text that the file has exactly once, however it is spaced and wrapped there."""
    new: str


Swap = tuple[FunctionType, CodeType]

_texts: dict[int, tuple[CodeType, str]] = {}


def note_text(code: CodeType, text: str) -> None:
    """Say that this code and all that is in it was compiled from other text than its file has."""
    _texts.update({id(each): (each, text) for each in (code, *nested(code))})


def text_of(code: CodeType) -> str:
    """The text that its line numbers refer to. It is empty if there is none."""
    noted = _texts.get(id(code))
    return noted[1] if noted else "".join(linecache.getlines(code.co_filename))


def is_edited(code: CodeType) -> bool:
    return id(code) in _texts


def swaps_for(edits: Sequence[Edit]) -> list[Swap]:
    """New code for the live functions that these edits fit. The other edits are left out.

    A function that no longer runs its file's text, such as a mutant, is left alone: compiling
    that text again would undo the change that is under test.
    """
    swaps = []
    for file in dict.fromkeys(edit.file for edit in edits):
        for module in _modules_in(file):
            compiled = _compiled(module, tuple(edit for edit in edits if edit.file == file))
            functions = live_functions(module) if compiled else ()
            swaps += [(f, new) for f in functions for old, new in compiled if f.__code__ == old]
    return swaps


@contextlib.contextmanager
def swapped(swaps: Sequence[Swap]) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for function, code in swaps:
            undo.callback(setattr, function, "__code__", function.__code__)
            function.__code__ = code
        yield


@functools.cache
def live_functions(module: str) -> tuple[FunctionType, ...]:
    """Import the module, and find its functions. Call it before forking, to pay for it once."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    namespace = vars(importlib.import_module(module.removesuffix(".__init__")))
    return tuple(each for each in _functions_with(namespace) if each.__globals__ is namespace)


def all_functions() -> list[FunctionType]:
    """Every function refers to the built-in names."""
    return _functions_with(vars(builtins))


def _functions_with(namespace: dict[str, Any]) -> list[FunctionType]:
    was_frozen = gc.get_freeze_count() > 0
    gc.unfreeze()  # The collector does not look at frozen objects, even to list them.
    holders = gc.get_referrers(namespace)
    if was_frozen:
        gc.freeze()
    return [each for each in holders if type(each) is FunctionType]


def places_of(old: str, text: str) -> list[re.Match[str]]:
    """Where the text has these words, however they are spaced and wrapped there."""
    return list(re.finditer(r"\s+".join(map(re.escape, old.split())), text))


def in_whole_lines(edit: Edit, text: str) -> Edit | None:
    """The same edit as a diff would show it, if it fits the text."""
    if len(found := places_of(edit.old, text)) != 1:
        return None
    head = text[: found[0].start()].rpartition("\n")[2]
    tail = text[found[0].end() :].partition("\n")[0]
    return Edit(file=edit.file, old=head + found[0][0] + tail, new=head + edit.new.strip() + tail)


def nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested(constant)


def _modules_in(file: str) -> Iterator[str]:
    """A library may have an `engine.py` too. Only the edit's text tells which one is meant."""
    for name, module in list(sys.modules.items()):
        # Asking a lazy module for an attribute would import it.
        path = getattr(module, "__dict__", {}).get("__file__")
        is_named = isinstance(path, str) and path.endswith(f"{os.sep}{file}")
        if is_named and isinstance(module.__loader__, SourceFileLoader):
            yield name


@functools.cache
def _imported(module: str) -> CodeType:
    loader: Any = sys.modules[module].__loader__
    code: CodeType = loader.get_code(module)
    return code


@functools.cache
def _compiled(module: str, edits: tuple[Edit, ...]) -> list[tuple[CodeType, CodeType]]:
    """For each function that an edit is in: its code as it was imported, and as edited."""
    loader: Any = sys.modules[module].__loader__
    text = edited = loader.get_source(module)
    lines: set[int] = set()
    for edit in edits:
        found = places_of(edit.old, text)
        if len(found) == 1:
            edited = edited.replace(found[0][0], edit.new.strip())
            first, last = (text.count("\n", 0, end) + 1 for end in found[0].span())
            lines.update(range(first, last + 1))
    if not lines:
        return []
    imported = _imported(module)
    try:
        after = list(nested(compile(edited, imported.co_filename, "exec", dont_inherit=True)))
    except SyntaxError:
        return []
    before, pairs = list(nested(imported)), []
    for old in before:
        # A comprehension's lines are not among those of the function that holds its code.
        if any(line in lines for code in (old, *nested(old)) for *_, line in code.co_lines()):
            olds, news = (
                [c for c in side if c.co_qualname == old.co_qualname] for side in (before, after)
            )
            if len(olds) == len(news) and news[olds.index(old)].co_freevars == old.co_freevars:
                pairs.append((old, news[olds.index(old)]))
                note_text(pairs[-1][1], edited)
    return pairs

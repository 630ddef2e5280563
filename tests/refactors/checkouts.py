"""A copy of SGLang 1.0.1, and the refactors that the tests make to its text."""

import ast
import functools
import re
import shutil
import textwrap
from pathlib import Path

from refactors.warm import forget_hosts

from slotsim.backend.releases import locate
from slotsim.backend.sglang.record import RECORD

RELEASE = "1.0.1"
COMMON = "sglang/srt/mem_cache/common.py"


def release_root():
    return locate(RECORD, RELEASE)


@functools.cache
def published_texts():
    root = release_root()
    paths = (root / "sglang" / "srt").rglob("*.py")
    return {str(path.relative_to(root)): path.read_text() for path in sorted(paths)}


@functools.cache
def parsed(text):
    return ast.parse(text)


class Change:
    """Edits to the release, kept in memory until they are written to a checkout."""

    def __init__(self):
        self.texts = {}

    def text(self, file):
        return self.texts.get(file, published_texts().get(file, ""))

    def edit(self, file, old, new):
        assert old in self.text(file), f"{file} does not have {old!r}"
        self.texts[file] = self.text(file).replace(old, new)
        return self

    def rename(self, old, new):
        """As a search and replace does. A common word is left alone on a list or a module."""
        word = re.compile(rf"(?<!bisect\.)\b{old}\b" + _EXCEPT.get(old, ""))
        for file in {*published_texts(), *self.texts}:
            text = self.text(file)
            if old in text and word.search(text):
                self.texts[file] = word.sub(new, text)
        return self

    def span(self, place):
        """The file's lines, and the definition's node."""
        file, _, path = place.partition(":")
        node = parsed(self.text(file))
        for name in path.split("."):
            node = next(each for each in node.body if getattr(each, "name", None) == name)
        return self.text(file).splitlines(keepends=True), node

    def insert_first(self, place, statement):
        lines, node = self.span(place)
        first = node.body[bool(ast.get_docstring(node))]
        at = min(each.lineno for each in (first, *getattr(first, "decorator_list", ()))) - 1
        lines.insert(at, " " * first.col_offset + statement + "\n")
        self.texts[place.partition(":")[0]] = "".join(lines)
        return self

    def cut(self, place):
        """Take a definition out, and give its text."""
        lines, node = self.span(place)
        start = min(each.lineno for each in (node, *node.decorator_list)) - 1
        self.texts[place.partition(":")[0]] = "".join(lines[:start] + lines[node.end_lineno :])
        return textwrap.dedent("".join(lines[start : node.end_lineno]))

    def add(self, file, text):
        self.texts[file] = self.text(file) + textwrap.dedent(text)
        return self


_EXCEPT = {
    "insert": r"(?=\(\s*(?:self,\s+params|Insert|insert_|params|replace))",
    "retract": r"(?=\(\s*(?:self|req\b))",
    "run": r"(?=\(\s*(?:self,\s+phase|CheckPhase))",
}
"""These are also a method of lists, a mode of a pause and a function of libraries."""


class Checkout:
    def __init__(self, root):
        self.root, self._written = root, []
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(release_root() / "sglang", root / "sglang", ignore=skipped)

    def take(self, change):
        """Undo the last change, and make this one."""
        for file in self._written:
            (self.root / file).unlink()
            if (release_root() / file).exists():
                shutil.copy2(release_root() / file, self.root / file)
        self._written = list(change.texts)
        forget_hosts(str(self.root))
        for file, text in change.texts.items():
            Path(self.root / file).write_text(text)
        return str(self.root)


def with_twin(change, place, stem):
    """Rename a function and put a copy beside it, so that nothing tells which is its heir."""
    name = re.split(r"[:.]", place)[-1]
    change.rename(name, f"{stem}_a")
    lines, node = change.span(place.removesuffix(name) + f"{stem}_a")
    start = min(each.lineno for each in (node, *node.decorator_list)) - 1
    twin = "".join(lines[start : node.end_lineno]).replace(f"{stem}_a", f"{stem}_b")
    lines.insert(node.end_lineno, f"\n{twin}")
    change.texts[place.partition(":")[0]] = "".join(lines)
    return change


_BUG = '''
import sys


def leak(mark):
    """Lose one page, once, in a run whose max_prefill_tokens is the mark."""
    frame = sys._getframe()
    while frame.f_back and not hasattr(frame.f_locals.get("self"), "waiting_queue"):
        frame = frame.f_back
    scheduler = frame.f_locals.get("self")
    if getattr(scheduler, "max_prefill_tokens", None) == mark and not hasattr(scheduler, "lost"):
        scheduler.lost = True
        scheduler.token_to_kv_pool_allocator.alloc(1)
'''


def with_bug(change, place, mark):
    """The function leaks, but only in a marked run. So one checkout has its own clean control."""
    change.texts["sglang/srt/mem_cache/planted.py"] = _BUG
    statement = f"from sglang.srt.mem_cache.planted import leak as _leak; _leak({mark})"
    return change.insert_first(place, statement)

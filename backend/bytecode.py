"""Compile an engine's source once, whatever PYTHONDONTWRITEBYTECODE says, and never in a checkout.

Python trusts a .pyc whose source has the same size and was changed in the same second. A checkout
is being edited, so its bytecode is filed in the cache under a hash of the text instead. That
cannot be stale, and every other checkout with the same file finds it too.
"""

import _imp
import contextlib
import dataclasses
import functools
import hashlib
import marshal
import os
import re
import sys
from collections.abc import Callable, Sequence
from importlib import machinery
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, TypeVar

from slotsim.backend.cache import cache_root

Value = TypeVar("Value")

_FILES = machinery.SourceFileLoader("", "")


def keep_for(folder: Path, *, is_ours: bool = False) -> None:
    """For all that is imported from this folder from now on. Ours is one in slotsim's cache."""

    def hook(path: str) -> machinery.FileFinder:
        place = Path(path)
        if not (place.is_relative_to(folder) and place.is_dir()):
            raise ImportError(path)
        return machinery.FileFinder(
            path,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (_BesideSource if is_ours else _ByText, machinery.SOURCE_SUFFIXES),
            (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
        )

    sys.path_hooks.insert(0, hook)
    sys.path_importer_cache.pop(str(folder), None)


def distrust_all(also: Sequence[str]) -> None:
    """From now on go by the text for all but installed libraries, and for the folders in `also`."""
    usual = machinery.SourceFileLoader.get_code
    standard, folders = f"{Path(os.__file__).parent}/", tuple(f"{each}/" for each in also)

    def get_code(loader: machinery.SourceFileLoader, name: str) -> CodeType | None:
        path = loader.path
        is_library = path.startswith(standard) or re.search(r"/(site|dist)-packages/", path)
        is_trusted = is_library and not os.path.realpath(path).startswith(folders)
        return usual(loader, name) if is_trusted else _compiled(loader)

    machinery.SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


def keep_generated() -> None:
    """For the methods that `dataclasses` writes as text, and would compile at every start."""
    loader = machinery.SourceFileLoader("", "<string>")

    def run(text: str, *namespaces: Any) -> None:
        exec(_code_of(text.encode(), loader), *namespaces)

    vars(dataclasses)["exec"] = run


class _BesideSource(machinery.SourceFileLoader):
    def get_code(self, name: str) -> CodeType | None:
        asked, sys.dont_write_bytecode = sys.dont_write_bytecode, False
        try:
            return super().get_code(name)
        finally:
            sys.dont_write_bytecode = asked


class _ByText(machinery.SourceFileLoader):
    def get_code(self, name: str) -> CodeType:
        return _compiled(self)


def _compiled(loader: machinery.SourceFileLoader) -> CodeType:
    return _code_of(loader.get_data(loader.path), loader)


def _code_of(text: bytes, loader: machinery.SourceFileLoader) -> CodeType:
    return kept_code(text, loader.path, lambda: loader.source_to_code(text, loader.path))


def kept_code(key: str | bytes, path: str, make: Callable[[], CodeType]) -> CodeType:
    code = kept(key, make)
    # As importlib does for a .pyc that has moved.
    _imp._fix_co_filename(code, path)  # type: ignore[attr-defined]
    return code


def kept(key: str | bytes, make: Callable[[], Value]) -> Value:
    """A value that `marshal` takes, made once for each key. The key has all that it depends on."""
    text = key.encode() if isinstance(key, str) else key
    name = hashlib.sha256(MAGIC_NUMBER + bytes([sys.flags.optimize]) + text).hexdigest()
    path = f"{_folder()}/{name[:2]}/{name[2:32]}"
    with contextlib.suppress(OSError, EOFError, ValueError, TypeError):
        value: Value = marshal.loads(_FILES.get_data(path))
        return value
    made = make()
    data: Any = made
    _FILES.set_data(path, marshal.dumps(data))  # It is atomic, and gives up on a read-only disk.
    return made


@functools.cache
def version_of(*modules: ModuleType) -> str:
    """For the key of a value that these modules work out."""
    return hashlib.sha256(b"".join(_FILES.get_data(str(m.__file__)) for m in modules)).hexdigest()


@functools.cache
def _folder() -> Path:
    return cache_root() / "bytecode"

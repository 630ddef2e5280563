"""Import some modules from text in memory, so that another version runs with no file changed."""

import ast
import functools
import importlib.abc
import importlib.machinery
import importlib.util
import linecache
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from slotsim.backend import probes
from slotsim.backend.deferral import finders_after
from slotsim.backend.protocol import File, Target
from slotsim.errors import Unsupported


def install(target: Target) -> None:
    """From now on, import the target's `sources` and `files` from their texts."""
    finder = _installed()
    if finder is None:
        finder = _Finder()
        sys.meta_path.insert(0, finder)
    for name, text in target.sources:
        if finder.texts.get(name) != text and name.removesuffix(".__init__") in sys.modules:
            raise Unsupported(f"cannot patch {name}, since slotsim needs it in order to start.")
        finder.texts[name] = text
    for file in target.files:
        finder.files[file.path] = file
        finder.words.update(Path(file.path.removesuffix(".py")).parts)


def spec_of_file(name: str, path: Path) -> ModuleSpec | None:
    """How to import a script that is named by its path."""
    finder = _installed()
    file = finder.files.get(str(path)) if finder else None
    if file is not None and file.text is not None:
        return _spec(name, file)
    return importlib.util.spec_from_file_location(name, path)


def file_of(loader: object) -> File | None:
    """What a module with this loader was imported from, unless that was its own file."""
    return loader.file if isinstance(loader, _Loader) else None


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self) -> None:
        self.texts: dict[str, str] = {}
        self.files: dict[str, File] = {}
        self.words: set[str] = set()
        """The parts of the files' paths. Any other module is passed over at once."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_named = any(f"{known}.".startswith(f"{name}.") for known in self.texts)
        if not is_named and name.rpartition(".")[2] not in self.words:
            return None
        others = finders_after(self)
        on_disk = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        return (self._by_name if is_named else self._by_path)(name, path, on_disk)

    def _by_name(
        self, name: str, path: Sequence[str] | None, on_disk: ModuleSpec | None
    ) -> ModuleSpec:
        place = Path(next(iter(path or ()), ".")) / name.rpartition(".")[2]
        for key, file in ((name, f"{place}.py"), (f"{name}.__init__", f"{place}/__init__.py")):
            if key in self.texts:
                return _spec(name, File((on_disk and on_disk.origin) or file, self.texts[key]))
        return on_disk or _folder_spec(name, str(place))

    def _by_path(
        self, name: str, path: Sequence[str] | None, on_disk: ModuleSpec | None
    ) -> ModuleSpec | None:
        origin = os.path.realpath(on_disk.origin) if on_disk and on_disk.origin else None
        if origin is not None and origin not in self.files:
            return on_disk
        places = [
            f"{os.path.realpath(each)}/{name.rpartition('.')[2]}" for each in path or sys.path
        ]
        paths = [f"{place}{ending}" for place in places for ending in ("/__init__.py", ".py")]
        for file in (self.files.get(each) for each in (origin or "", *paths)):
            if file is not None and file.text is not None:
                return _spec(name, file)
        if origin is not None:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        filled = (place for place in places if any(f.startswith(f"{place}/") for f in self.files))
        return on_disk or next((_folder_spec(name, place) for place in filled), None)


class _Loader(importlib.machinery.SourceFileLoader):
    """It neither reads nor writes a .pyc, which would outlive the text."""

    def __init__(self, name: str, file: File) -> None:
        super().__init__(name, file.path)
        self.file, self._text = file, file.text or ""

    def get_source(self, name: str) -> str:
        return self._text

    def get_code(self, name: str | None) -> CodeType:
        # With no time of change, linecache keeps the entry, so tracebacks show these lines.
        lines = [f"{line}\n" for line in self._text.split("\n")]
        linecache.cache[self.path] = (len(self._text), None, lines, self.path)
        return self._code

    @functools.cached_property
    def _code(self) -> CodeType:
        """With probes in it, a large file takes a second to compile."""
        source: Any = self._text
        if self.file.probed:
            tree = ast.parse(source, self.path)
            source = probes.plant(tree, self.path, self.file.probed, with_gaps=self.file.with_gaps)
        code: CodeType = compile(source, self.path, "exec", dont_inherit=True)
        return code


def _installed() -> _Finder | None:
    return next((each for each in sys.meta_path if isinstance(each, _Finder)), None)


def _spec(name: str, file: File) -> ModuleSpec:
    spec = importlib.util.spec_from_file_location(name, file.path, loader=_Loader(name, file))
    if spec is None:
        raise ImportError(file.path)
    return spec


def _folder_spec(name: str, place: str) -> ModuleSpec:
    """A folder that only the other version has."""
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [place]
    return spec

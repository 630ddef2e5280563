"""Turn coverage on for a run, and tell whether the run did something once for its process."""

import ast
import contextlib
import functools
import linecache
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from types import CodeType
from typing import Any, Protocol

from slotsim.backend import edits, probes
from slotsim.backend.code import Code
from slotsim.backend.coverage.monitored import Monitor
from slotsim.backend.coverage.points import Point, points_of
from slotsim.backend.coverage.probed import Probed

_CACHE = type(functools.cache(len))
_MOST_ENTRIES = 64
"""A table that grows past this may grow in every run, and is no longer a reason to repeat one."""


class Way(Protocol):
    def look_again(self, beat: Callable[[], object]) -> None:
        """More files are covered or imported. `beat` is called often if that takes seconds."""

    def switch_on(self) -> None: ...

    def switch_off(self) -> None: ...


class Watch:
    """There is one in a process, for all the engines that it has loaded."""

    def __init__(self) -> None:
        self._files: dict[str, str] = {}
        """The real path of each file that is covered, with its short name."""
        self._engines: set[Code] = set()
        self._modules: set[str] = set()
        self._module_count = 0
        self._caches: dict[int, Any] = {}
        self._globals: dict[tuple[str, str], tuple[dict[str, Any], int]] = {}
        """Those that may be filled on first use, each with its module's and its greatest size."""
        self._points: dict[str, Mapping[int, Point]] = {}
        self._beat: Callable[[], object] = lambda: None
        self._way: Way = (
            Monitor(probes.hits, self._points_in)
            if sys.version_info >= (3, 12)
            else Probed(self._shown)
        )

    @contextlib.contextmanager
    def on(self, code: Code, beat: Callable[[], object] = lambda: None) -> Iterator[None]:
        self._beat = beat
        if code not in self._engines:
            self._engines.add(code)
            self._files |= {str(code.root / file): file for file in code.files()}
            self._modules, self._module_count = set(), 0
            self._way.look_again(beat)
        try:
            self._see_imports()
            self._way.switch_on()
            yield
        finally:
            self._way.switch_off()

    def history(self) -> tuple[int, ...]:
        """It differs after a run that has imported ownership code, or filled one of its caches."""
        if self._see_imports():
            self._way.switch_on()
        for place, (names, size) in self._globals.items():
            self._globals[place] = names, max(size, _size_of(names.get(place[1])))
        filled = sum(size for _, size in self._globals.values())
        return len(self._modules), filled, *(c.cache_info().currsize for c in self._caches.values())

    def _see_imports(self) -> bool:
        if len(sys.modules) == self._module_count:
            return False
        self._module_count, count = len(sys.modules), len(self._modules)
        for module in list(sys.modules.values()):
            names = getattr(module, "__dict__", {})  # To ask a lazy module would import it.
            path = names.get("__file__")
            if isinstance(path, str) and path not in self._modules and self._shown(path):
                self._modules.add(path)
                self._caches |= {id(each): each for each in names.values() if type(each) is _CACHE}
                for name, value in names.items():
                    if value is None or type(value) in (bool, dict, set):
                        self._globals[path, name] = names, 0
        if len(self._modules) > count:
            self._way.look_again(self._beat)
        return len(self._modules) > count

    def _shown(self, filename: str) -> str | None:
        folder, name = os.path.split(filename)
        return self._files.get(f"{_real_path(folder)}/{name}")

    def _points_in(self, code: CodeType) -> Mapping[int, Point]:
        """An edited function has other lines than its file."""
        filename = code.co_filename
        if (file := self._shown(filename)) is None or edits.is_edited(code):
            return {}
        if filename not in self._points:
            self._points[filename] = {}  # To parse may run code that is covered.
            with contextlib.suppress(SyntaxError):  # The file has been edited since its import.
                tree = ast.parse("".join(linecache.getlines(filename)))
                self._points[filename] = points_of(tree, file)
        return self._points[filename]


def _size_of(value: object) -> int:
    if isinstance(value, dict | set):
        return min(len(value), _MOST_ENTRIES)
    return value is not None and value is not False


_real_path = functools.cache(os.path.realpath)
the_watch = functools.cache(Watch)

"""Import some modules from text in memory, so that a patch is tested with no file changed."""

import importlib.abc
import importlib.machinery
import importlib.util
import linecache
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType

from slotsim.errors import Unsupported


def install(sources: Iterable[tuple[str, str]]) -> None:
    """From now on, import each of these modules from its text. A package is `NAME.__init__`."""
    finder = next((each for each in sys.meta_path if isinstance(each, _Finder)), None)
    if finder is None:
        finder = _Finder()
        sys.meta_path.insert(0, finder)
    for name, text in sources:
        if finder.texts.get(name) != text and name.removesuffix(".__init__") in sys.modules:
            raise Unsupported(f"cannot patch {name}, since slotsim needs it in order to start.")
        finder.texts[name] = text


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self) -> None:
        self.texts: dict[str, str] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not any(f"{known}.".startswith(f"{name}.") for known in self.texts):
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        on_disk = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        place = Path(next(iter(path or ()), ".")) / name.rpartition(".")[2]
        for key, file in ((name, f"{place}.py"), (f"{name}.__init__", f"{place}/__init__.py")):
            if key in self.texts:
                origin = (on_disk and on_disk.origin) or file
                loader = _Loader(name, origin, self.texts[key])
                return importlib.util.spec_from_file_location(name, origin, loader=loader)
        if on_disk is None:  # A folder that only the patch has.
            on_disk = ModuleSpec(name, None, is_package=True)
            on_disk.submodule_search_locations = [str(place)]
        return on_disk


class _Loader(importlib.machinery.SourceFileLoader):
    """It neither reads nor writes a .pyc, which would outlive the patch."""

    def __init__(self, name: str, path: str, text: str) -> None:
        super().__init__(name, path)
        self._text = text

    def get_source(self, name: str) -> str:
        return self._text

    def get_code(self, name: str | None) -> CodeType:
        # With no time of change, linecache keeps the entry, so tracebacks show these lines.
        lines = [f"{line}\n" for line in self._text.split("\n")]
        linecache.cache[self.path] = (len(self._text), None, lines, self.path)
        return compile(self._text, self.path, "exec", dont_inherit=True)

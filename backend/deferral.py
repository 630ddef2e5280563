"""Put off the import of a package until something in it is used.

`from package import Name` then gives a placeholder. The first use of one imports the real
package and swaps every placeholder for the real thing, so code that does need it still works.
Only `is` and `except` see a placeholder for what it is, so defer no package whose names an engine
uses that way before it uses any other.
"""

import contextlib
import dis
import importlib
import importlib.abc
import importlib.machinery
import operator
import sys
from collections.abc import Callable, Sequence
from types import FrameType, ModuleType
from typing import Any, Union


def defer(packages: Sequence[str], *, together: bool = False) -> None:
    """Each goes with all the modules under it. One that is imported already is left alone.

    Packages that import each other go `together`: a use of one imports all, in this order.
    """
    _FINDER.groups.update(dict.fromkeys(packages if together else (), packages))
    _FINDER.packages.update(each for each in packages if each not in sys.modules)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def conceal() -> None:
    """For code that asks `sys.modules` what is imported, and uses only that."""
    for name, module in _FINDER.modules.items():
        if sys.modules.get(name) is module:
            del sys.modules[name]


def waiting() -> frozenset[str]:
    """The packages that nothing has needed yet."""
    return frozenset(_FINDER.packages)


def finders_after(finder: Any) -> list[Any]:
    """The earlier ones have had their turn, and one of them may be the caller."""
    return sys.meta_path[sys.meta_path.index(finder) + 1 :]


class _Name:
    """Stands for one name of a deferred module."""

    __slots__ = ("_slotsim_module", "_slotsim_name")
    _slotsim_module: str
    _slotsim_name: str

    def __init__(self, module: str, name: str) -> None:
        object.__setattr__(self, "_slotsim_module", module)
        object.__setattr__(self, "_slotsim_name", name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("__", "_is_protocol")) and _is_typing(sys._getframe(1)):
            raise AttributeError(name)  # An annotation is no use.
        return getattr(_real(self), name)

    def __or__(self, other: Any) -> Any:
        return Union[self, other]  # noqa: UP007

    def __ror__(self, other: Any) -> Any:
        return Union[other, self]  # noqa: UP007

    def __eq__(self, other: object) -> Any:
        return self is other if _is_typing(sys._getframe(1)) else _real(self) == other

    def __hash__(self) -> int:
        return id(self) if _is_typing(sys._getframe(1)) else hash(_real(self))

    def __mro_entries__(self, bases: object) -> tuple[Any]:
        return (_real(self),)

    def __repr__(self) -> str:
        return f"{self._slotsim_module}.{self._slotsim_name}"


def _forward(name: str, use: Callable[..., Any]) -> None:
    setattr(_Name, name, lambda self, /, *rest, **more: use(_real(self), *rest, **more))


_USES: tuple[Callable[..., Any], ...] = (
    *(operator.call, operator.contains, operator.getitem, operator.index, operator.setitem),
    *(bool, float, format, int, iter, len, setattr, str),
)
for _use in _USES:
    _forward(f"__{_use.__name__}__", _use)
_forward("__instancecheck__", lambda real, value: isinstance(value, real))
_forward("__subclasscheck__", lambda real, value: issubclass(value, real))


def _is_typing(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") in ("typing", "typing_extensions")


def _real(placeholder: _Name) -> Any:
    module, name = placeholder._slotsim_module, placeholder._slotsim_name
    _FINDER.wake(module)
    return getattr(__import__(module, fromlist=[name]), name)


class _Module(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name not in ("__all__", "__version__"):
            raise AttributeError(name)
        # A constant is wanted for its value, which no placeholder can give.
        is_waiting = _FINDER.package_of(self.__name__) and not name.isupper() and name != "__all__"
        if is_waiting and _is_from_import(sys._getframe(1)):
            return _Name(self.__name__, name)
        _FINDER.wake(self.__name__)
        return getattr(importlib.import_module(self.__name__), name)

    def __setattr__(self, name: str, value: object) -> None:
        if "importlib" in sys._getframe(1).f_code.co_filename:
            super().__setattr__(name, value)
        else:
            _FINDER.wake(self.__name__)
            setattr(importlib.import_module(self.__name__), name, value)


def _is_from_import(frame: FrameType) -> bool:
    code = frame.f_code
    at = frame.f_lasti
    return code.co_name == "_handle_fromlist" or code.co_code[at] == dis.opmap["IMPORT_FROM"]


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self) -> None:
        self.packages: set[str] = set()
        self.groups: dict[str, Sequence[str]] = {}
        self.modules: dict[str, _Module] = {}

    def package_of(self, module: str) -> str | None:
        while module and module not in self.packages:
            module = module.rpartition(".")[0]
        return module or None

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        package = self.package_of(name)
        if package is None:
            return None
        others = (each.find_spec(name, path) for each in finders_after(self))
        if package == name and not any(others):
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return self.modules.setdefault(spec.name, _Module(spec.name))

    def exec_module(self, module: ModuleType) -> None:
        pass

    def wake(self, module: str) -> None:
        if (package := self.package_of(module)) is None:
            return
        group = self.groups.get(package, [package])
        modules = [name for each in group for name in self.modules if self.package_of(name) == each]
        self.packages.difference_update(group)
        for name in modules:
            sys.modules.pop(name, None)
        # A name that this version lacks stays a placeholder, which raises when it is used.
        for name in modules:
            with contextlib.suppress(ImportError):
                importlib.import_module(name)
        for importer in list(sys.modules.values()):
            names = getattr(importer, "__dict__", {})
            for key, value in list(names.items()):
                if type(value) is _Name and value._slotsim_module in modules:
                    with contextlib.suppress(ImportError, AttributeError):
                        names[key] = _real(value)


_FINDER = _Finder()

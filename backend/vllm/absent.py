"""Stand in for the libraries of structured output, where they are not installed.

vLLM names their classes as it is imported, and uses them only for a request with a grammar.
They would bring Triton into the environment.
"""

import importlib.abc
import importlib.machinery
import sys
from types import ModuleType

_PACKAGES = ("xgrammar", "llguidance")


class _Module(ModuleType):
    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (), {"__init__": lambda *_, **__: None})


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        is_ours = name.partition(".")[0] in _PACKAGES
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if is_ours else None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return _Module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def install() -> None:
    sys.meta_path.append(_Finder())  # Last, so that an installed package wins.

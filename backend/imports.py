"""Import the user's own code by name: a backend's factory, or a plugin."""

import functools
import importlib
import importlib.util
import sys
import threading
from pathlib import Path
from typing import Any

from slotsim.backend import overlay
from slotsim.errors import SlotsimError

_importing = threading.RLock()
"""A script is in `sys.modules` before it has run, where another thread would find it empty."""


def import_name(name: str) -> Any:
    """The callable that `module:function` or `file.py:function` names."""
    where, _, attribute = name.rpartition(":")
    try:
        with _importing:
            found = functools.reduce(getattr, attribute.split("."), _import(where))
    except (Exception, SystemExit) as error:
        raise SlotsimError(f"cannot load {name}: {type(error).__name__}: {error}") from error
    if not callable(found):
        raise SlotsimError(f"{name} is not a function or a class.")
    return found


def call_plugin(name: str) -> None:
    plugin = import_name(name)
    try:
        plugin()
    except SlotsimError:
        raise
    except (Exception, SystemExit) as error:
        raise SlotsimError(f"the plugin {name} raised {type(error).__name__}: {error}") from error


def _import(where: str) -> Any:
    if not where.endswith(".py"):
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        return importlib.import_module(where)
    path = Path(where).resolve()
    name = f"slotsim_plugin_{path.stem}"
    if getattr(sys.modules.get(name), "__file__", None) != str(path):
        spec = overlay.spec_of_file(name, path)
        if spec is None or spec.loader is None:
            raise ImportError(where)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]

"""Decide which engine a run is for, and load it."""

import functools
import importlib
import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from slotsim.backend import overlay
from slotsim.backend.protocol import Engine, Features, Target
from slotsim.backend.sglang.releases import is_release
from slotsim.backend.sync import watched
from slotsim.errors import SlotsimError, suggest
from slotsim.invariants.situations import SITUATIONS
from slotsim.scenarios.scenario import Replay
from slotsim.scenarios.settings import CONFIG_TYPES

BUILT_IN = ("reference", "torch")
BACKENDS = (*BUILT_IN, "sglang")

_PLAIN_FEATURES = Features(
    events=frozenset({"submit", "abort"}),
    refusal_exits=(),
    keys=frozenset({"model", *CONFIG_TYPES}),
    situations=frozenset(SITUATIONS),
)
"""What a search assumes of a user's factory that has no `features` attribute."""


def choose(
    replay: Replay | None = None,
    *,
    backend: str | None = None,
    device: str | None = None,
    engine: str | None = None,
    fault: str | None = None,
    check: str | None = None,
    plugins: Sequence[str] = (),
    project_plugins: Sequence[str] = (),
) -> Target:
    """The target that these flags ask for, over a scenario's `[replay]` table.

    A key of the table that does not fit the flags is dropped. A flag that does not fit is refused.
    """
    replay = replay or Replay()
    planted = fault not in (None, "none")
    if backend is None:
        if engine is not None:
            backend = "sglang"
        elif planted and replay.implied_backend not in BUILT_IN:
            backend = "reference"
        else:
            backend = replay.implied_backend or "reference"
    if backend not in BACKENDS and ":" not in backend:
        advice = suggest(backend, [*BACKENDS, "module:factory"])
        raise SlotsimError(f"there is no backend {backend!r}. {advice}")
    if engine is not None and backend != "sglang":
        raise SlotsimError(f"--engine picks an SGLang, so it cannot go with --backend {backend}.")
    if planted and backend not in BUILT_IN:
        raise SlotsimError(f"--fault is for the built-in engine, not for --backend {backend}.")
    if plugins and backend != "sglang":
        raise SlotsimError(f"--plugin is for SGLang, not for --backend {backend}.")
    _check_choice("--device", device, ("cpu", "cuda"))
    _check_choice("--check", check, ("sync", "none"))
    has_tensors = backend in ("torch", "sglang")
    for flag, asked in (("--device cuda", device == "cuda"), ("--check sync", check == "sync")):
        if asked and not has_tensors:
            raise SlotsimError(f"{flag} needs real tensors: add --backend torch or sglang.")
    engine = replay.engine if engine is None else engine
    if engine == "installed":
        engine = None
    elif engine is not None and not is_release(engine):
        engine = str(Path(engine).expanduser().absolute())
    return Target(
        backend=backend,
        device=(device or replay.device or "cpu") if has_tensors else "cpu",
        engine=engine if backend == "sglang" else None,
        fault=_unless_none(fault or replay.fault) if backend in BUILT_IN else None,
        check=_unless_none(check or replay.check) if has_tensors else None,
        plugins=tuple(dict.fromkeys((*project_plugins, *plugins))) if backend == "sglang" else (),
    )


def replay_table(target: Target) -> Replay:
    """As much of a target as a scenario may hold: no path, and no code of the user's."""
    table: dict[str, Any] = {
        "backend": target.backend if target.backend in BACKENDS else None,
        "device": None if target.device == "cpu" else target.device,
        "engine": target.engine if target.engine and is_release(target.engine) else None,
        "fault": target.fault,
        "check": target.check,
    }
    return Replay(**table)


def load(target: Target) -> Engine:
    """Import the engine. SGLang patches this process for good, so load it in a worker only."""
    if target.sources or target.files:
        overlay.install(target)
    return watched.load(target, _load) if target.check == "sync" else _load(target)


def _load(target: Target) -> Engine:
    if target.backend in BUILT_IN:
        from slotsim.backend.builtin.loader import load as load_builtin

        return load_builtin(target)
    if target.backend == "sglang":
        from slotsim.backend.sglang.loader import load as load_sglang

        return load_sglang(target)
    factory = import_name(target.backend)
    return Engine(factory, getattr(factory, "features", _PLAIN_FEATURES))


def import_name(name: str) -> Any:
    """The callable that `module:function` or `file.py:function` names."""
    where, _, attribute = name.rpartition(":")
    try:
        found = functools.reduce(getattr, attribute.split("."), _import(where))
    except Exception as error:
        raise SlotsimError(f"cannot load {name}: {type(error).__name__}: {error}") from error
    if not callable(found):
        raise SlotsimError(f"{name} is not a function or a class.")
    return found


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


def _check_choice(flag: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise SlotsimError(f"{flag} cannot be {value!r}. {suggest(value, choices)}")


def _unless_none(name: str | None) -> str | None:
    return None if name == "none" else name

"""Decide which engine a run is for, from the flags and a scenario's `[replay]` table."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from slotsim.backend import registry
from slotsim.backend.protocol import Target
from slotsim.backend.record import EngineRecord
from slotsim.backend.registry import BUILT_IN
from slotsim.backend.releases import folder_in, is_release, release_named
from slotsim.backend.variables import Choice, variables_for
from slotsim.errors import SlotsimError, suggest
from slotsim.scenarios.scenario import Replay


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
    engine = None if engine is None else _version_named(engine)
    for plugin in plugins:
        _check_code("--plugin", plugin, "function")
    if backend is not None and (":" in backend or backend.endswith(".py")):
        _check_code("--backend", backend, "factory")
    if backend is None:
        if engine is not None:
            backend = _backend_of(engine, replay)
        elif planted and implied_backend(replay) not in BUILT_IN:
            backend = "reference"
        else:
            backend = implied_backend(replay) or "reference"
    record = registry.record_named(backend)
    _check_choice("--device", device, ("cpu", "cuda"))
    _check_choice("--check", check, ("sync", "none"))
    if planted and backend not in BUILT_IN:
        raise SlotsimError(f"--fault is for the built-in engine, not for --backend {backend}.")
    if engine is not None:
        _require(record, "--engine", "an engine with releases", lambda each: bool(each.releases))
    if plugins:
        _require(record, "--plugin", "an engine that takes them", lambda each: each.takes_plugins)
    for flag, asked in (("--device cuda", device == "cuda"), ("--check sync", check == "sync")):
        if asked:
            _require(record, flag, "real tensors", lambda each: each.has_tensors)
    if engine is None and implied_backend(replay) == backend and record.releases:
        engine = replay.engine
    return Target(
        backend=backend,
        device=(device or replay.device or "cpu") if record.has_tensors else "cpu",
        engine=None if engine == "installed" else engine,
        fault=_unless_none(fault or replay.fault) if backend in BUILT_IN else None,
        check=_unless_none(check or replay.check) if record.has_tensors else None,
        plugins=tuple(dict.fromkeys((*project_plugins, *plugins))) if record.takes_plugins else (),
    )


def named_by(replay: Replay) -> Target | None:
    """Where the table alone would run, or None if that backend is not installed here."""
    try:
        return choose(replay)
    except SlotsimError:
        return None


def implied_backend(replay: Replay) -> str | None:
    """The one that the table names, or else the one that its other keys need."""
    if replay.backend is not None:
        return replay.backend
    if replay.engine is not None:
        return registry.DEFAULT
    return "torch" if replay.check or replay.device == "cuda" else None


def as_test(replay: Replay) -> Replay:
    """As a test, a scenario must run clean on the engine under test, not where it once failed."""
    return Replay(backend=implied_backend(replay), device=replay.device, check=replay.check)


def replay_table(target: Target) -> Replay:
    """As much of a target as a scenario may hold: no path, and no code of the user's."""
    table: dict[str, Any] = {
        "backend": None if ":" in target.backend else target.backend,
        "device": None if target.device == "cpu" else target.device,
        "engine": target.engine if target.engine and is_release(target.engine) else None,
        "fault": target.fault,
        "check": target.check,
    }
    return Replay(**table)


def flags_for(target: Target, replay: Replay) -> dict[str, str]:
    """The flags that choose `target` over this table, with today's variables or without them."""
    implied, record = named_by(replay) or Target(backend=""), registry.record_of(target)
    names_version = target.engine != implied.engine and bool(record.releases)
    whole = {
        "backend": target.backend,
        "engine": (target.engine or "installed") if record.releases else None,
        "device": target.device,
        "fault": (target.fault or "none") if target.backend in BUILT_IN else None,
        "check": target.check or "none",
    }
    # Without --backend, the version is the default engine's, or perhaps the table's.
    by_version = registry.DEFAULT if replay.backend in (None, registry.DEFAULT, *BUILT_IN) else None
    differs = {
        "backend": target.backend != (by_version if names_version else implied.backend),
        "engine": names_version,
        "device": target.device != implied.device,
        "fault": target.fault != implied.fault,
        "check": target.check != implied.check,
    }
    needed = {flag: value for flag, value in whole.items() if value and differs[flag]}
    typed = Choice(*map(needed.get, Choice._fields))
    if any(whole[flag] != value for flag, value in variables_for(typed).items()):
        return {flag: value for flag in Choice._fields if (value := whole[flag])} | needed
    return needed


def title_of(target: Target) -> str:
    """What `Info.engine` would say, for a report on an engine that could not say it."""
    record = registry.record_of(target)
    if target.backend in BUILT_IN:
        return "built-in"
    return f"{record.title} {target.engine or '(installed)'}" if record.releases else record.title


def _version_named(engine: str) -> str:
    """A release, `installed`, or a whole path. A folder that is named like a tag is a folder."""
    if not engine.strip():
        raise SlotsimError("--engine is empty. Name a release or a checkout.")
    if engine == "installed" or is_release(engine):
        return engine
    path = os.path.expanduser(engine)  # noqa: PTH111 (Path's own raises for a wrong user)
    if os.path.isdir(path):  # noqa: PTH112
        return str(Path(path).absolute())
    return release_named(engine) or (path if path.startswith("~") else str(Path(path).absolute()))


def _check_code(flag: str, name: str, what: str) -> None:
    """Say what is wrong with `module:function` now, and not after the engine's import."""
    where, _, attribute = name.rpartition(":") if ":" in name else (name, "", "")
    if not (where and attribute):
        example = f"{where or 'module'}:{attribute or what.upper()}"
        raise SlotsimError(f"{flag} {name}: name both the code and its {what}, as in {example}.")
    if where.endswith(".py") and not os.path.isfile(where):  # noqa: PTH113
        raise SlotsimError(f"{flag} {name}: there is no file {where}.")


def owner_of(engine: str) -> str | None:
    """The backend that has this release, or whose package is in this folder."""
    versioned = (each for each in registry.records() if each.releases)
    found = (each for each in versioned if engine in each.releases or folder_in(each, engine))
    return next((each.name for each in found), None)


def _backend_of(engine: str, replay: Replay) -> str:
    """A path is known by the package in it.

    A bare release is the default engine's, unless that has none such and the table names another.
    """
    owner = owner_of(engine)
    if owner == registry.DEFAULT or not (is_release(engine) or engine == "installed"):
        return owner or registry.DEFAULT
    versioned = [each.name for each in registry.records() if each.releases]
    if replay.backend in versioned and (owner == replay.backend or engine == "installed"):
        return replay.backend
    if owner is not None:
        title = registry.record_named(owner).title
        raise SlotsimError(f"{engine} is a release of {title}: add --backend {owner}.")
    return registry.DEFAULT


def _require(
    record: EngineRecord, flag: str, what: str, has: Callable[[EngineRecord], bool]
) -> None:
    if not has(record):
        others = " or ".join(each.name for each in registry.records() if has(each))
        raise SlotsimError(
            f"{flag} needs {what}: add --backend {others}. "
            f"It cannot go with --backend {record.name}."
        )


def _check_choice(flag: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise SlotsimError(f"{flag} cannot be {value!r}. {suggest(value, choices)}")


def _unless_none(name: str | None) -> str | None:
    return None if name == "none" else name

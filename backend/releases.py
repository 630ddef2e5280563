"""Find the version of an engine to test: the installed one, a folder, or a release in the cache."""

import importlib.util
import os
import sys
from pathlib import Path

from packaging.version import Version

from slotsim.backend.cache import cache_root
from slotsim.backend.fetch import fetch, is_fetched
from slotsim.backend.record import EngineRecord
from slotsim.errors import SlotsimError, Unsupported, suggest
from slotsim.scenarios.safety import RELEASE


def is_release(engine: str) -> bool:
    return RELEASE.fullmatch(engine) is not None


def release_named(typed: str) -> str | None:
    """The release that a user means, who may have copied its tag, such as `v1.0.1`."""
    name = typed.strip().lower().removeprefix("v")
    return name if is_release(name) else None


def cache_folder(record: EngineRecord) -> Path:
    # A release's compiled parts are built for one version of Python.
    return cache_root() / record.package / sys.implementation.cache_tag


def locate(record: EngineRecord, engine: str | None) -> Path | None:
    """The folder that holds the engine's package, or None for the installed one.

    A release is fetched once. One that is newer than the record's is tried all the same.
    """
    if engine is None:
        if record.releases and importlib.util.find_spec(record.package) is None:
            raise SlotsimError(
                f"{record.title} is not installed: pass --engine {record.releases[-1]} to fetch "
                "that release, or --engine PATH for a checkout."
            )
        return None
    if not is_release(engine):
        return _checkout(record, engine)
    if Version(engine).release < Version(oldest := record.releases[0]).release:
        raise Unsupported(f"{record.title} {engine} is too old. slotsim runs {oldest} and later.")
    folder = cache_folder(record) / engine
    if not is_fetched(record, engine, folder):
        fetch(record, engine, folder)
    return folder


def folder_in(record: EngineRecord, checkout: str) -> Path | None:
    """A checkout may be named by its top, by the package's folder, or by the one above that."""
    if not os.path.isdir(checkout):  # noqa: PTH112 (Path's own raises for some bad paths)
        return None
    path = Path(checkout).resolve()
    inner = (path / each for each in record.checkout_folders)
    above = [path.parent] * (path.name == record.package)
    return next(filter(record.is_in, (*inner, path, *above)), None)


def _checkout(record: EngineRecord, engine: str) -> Path:
    if not os.path.isdir(engine):  # noqa: PTH112
        advice = suggest(Path(engine).name, record.releases)
        raise SlotsimError(f"--engine {engine} is neither a release nor a folder. {advice}")
    if folder := folder_in(record, engine):
        return folder
    raise SlotsimError(
        f"--engine {engine} holds no {record.package} package. Name a checkout, "
        f"or the folder that has {record.entry or record.package} in it."
    )

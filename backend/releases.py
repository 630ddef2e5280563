"""Find the version of an engine to test: the installed one, a folder, or a release in the cache."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import platformdirs
from filelock import FileLock
from packaging.version import Version

from slotsim.backend.record import EngineRecord
from slotsim.errors import SlotsimError, Unsupported, suggest
from slotsim.scenarios.safety import RELEASE

_FETCH_LIMIT_S = 1800


def is_release(engine: str) -> bool:
    return RELEASE.fullmatch(engine) is not None


def release_named(typed: str) -> str | None:
    """The release that a user means, who may have copied its tag, such as `v1.0.1`."""
    name = typed.strip().lower().removeprefix("v")
    return name if is_release(name) else None


def cache_folder(record: EngineRecord) -> Path:
    root = os.environ.get("SLOTSIM_CACHE") or platformdirs.user_cache_path("slotsim")
    # A release's compiled parts are built for one version of Python.
    return Path(root).absolute() / record.package / sys.implementation.cache_tag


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
    if not record.is_in(folder):
        _fetch(record, engine, folder)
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


def _fetch(record: EngineRecord, release: str, folder: Path) -> None:
    """Unpack the wheel beside its place and then rename it, so the cache is never half-made."""
    print(f"Fetching {record.title} {release}, once, into {folder}", file=sys.stderr)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent.with_name(f"{folder.parent.name}-{release}.lock")):
            if not record.is_in(folder):  # Another process may have fetched it meanwhile.
                draft = folder.with_name(f".draft-{release}")
                shutil.rmtree(draft, ignore_errors=True)  # A fetch that was killed left it.
                try:
                    _install(record, release, draft)
                    shutil.rmtree(folder, ignore_errors=True)
                    draft.rename(folder)
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
    except (OSError, subprocess.TimeoutExpired) as error:
        if not record.is_in(folder):
            raise SlotsimError(
                f"cannot fetch {record.title} {release} into {folder.parent}: {error}. "
                "Try again, or set SLOTSIM_CACHE to another folder."
            ) from None


def _install(record: EngineRecord, release: str, draft: Path) -> None:
    command = [*_installer(), "--no-deps", "--only-binary=:all:", "--target", str(draft)]
    done = subprocess.run(
        [*command, f"{record.package}=={release}"],
        capture_output=True,
        text=True,
        errors="replace",
        stdin=subprocess.DEVNULL,
        timeout=_FETCH_LIMIT_S,
    )
    if done.returncode or not record.is_in(draft):
        lines = [line for line in done.stderr.splitlines() if line.strip() and "notice" not in line]
        cause = lines[-1].strip() if lines else f"the download holds no {record.package} package"
        raise SlotsimError(
            f"cannot fetch {record.title} {release} ({cause}). Check the network and the version "
            f"({', '.join(record.releases)} are known), or use --engine PATH."
        )


def _installer() -> list[str]:
    if importlib.util.find_spec("pip"):
        command = [sys.executable, "-m", "pip", "install", "--no-compile", "--no-input"]
        if sys.platform != "linux":
            # The wheels are built for Linux, but nearly all that slotsim runs is plain Python.
            command += ["--platform", "manylinux_2_34_x86_64"]
        return command
    uv = shutil.which("uv")
    if uv is None:
        raise SlotsimError("fetching a release needs pip: run python -m ensurepip.")
    return [uv, "pip", "install", "--python", sys.executable]

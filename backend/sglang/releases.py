"""Find the SGLang to test: the installed one, a folder, or a release fetched once into a cache."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import platformdirs

from slotsim.errors import SlotsimError, Unsupported, suggest
from slotsim.scenarios.safety import RELEASE

RELEASES = ("0.5.18", "0.5.19", "0.5.20", "0.5.21", "0.5.22", "0.5.23", "1.0.1")
"""The releases that slotsim is tested on. A later one is tried all the same."""

_FETCH_LIMIT_S = 1800


def is_release(engine: str) -> bool:
    return RELEASE.fullmatch(engine) is not None


def cache_folder() -> Path:
    root = os.environ.get("SLOTSIM_CACHE") or platformdirs.user_cache_path("slotsim")
    # A release's Rust tree core is built for one version of Python.
    return Path(root).absolute() / "sglang" / sys.implementation.cache_tag


def locate(engine: str | None) -> Path | None:
    """The folder that holds the `sglang` package, or None for the installed one."""
    if engine is None:
        if importlib.util.find_spec("sglang") is None:
            raise SlotsimError(
                f"SGLang is not installed: pass --engine {RELEASES[-1]} to fetch that release, "
                "or --engine PATH for a checkout."
            )
        return None
    if not is_release(engine):
        return _package_root(engine)
    if _numbers(engine) < _numbers(RELEASES[0]):
        raise Unsupported(f"SGLang {engine} is too old. slotsim runs {RELEASES[0]} and later.")
    folder = cache_folder() / engine
    if not _holds_package(folder):
        _fetch(engine, folder)
    return folder


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:3]]


def _holds_package(folder: Path) -> bool:
    return (folder / "sglang" / "srt" / "managers" / "scheduler.py").is_file()


def _package_root(engine: str) -> Path:
    path = Path(engine).expanduser().resolve()
    if not path.is_dir():
        advice = suggest(Path(engine).name, RELEASES)
        raise SlotsimError(f"--engine {engine} is neither a release nor a folder. {advice}")
    for folder in (path / "python", path, *([path.parent] if path.name == "sglang" else [])):
        if _holds_package(folder):
            return folder
    raise SlotsimError(
        f"--engine {engine} holds no sglang package. Name a checkout, "
        "or the folder that has sglang/srt in it."
    )


def _fetch(release: str, folder: Path) -> None:
    """Unpack the wheel beside its place and then rename it, so the cache is never half-made."""
    print(f"Fetching SGLang {release}, once, into {folder}", file=sys.stderr)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        for stale in folder.parent.glob(".draft-*"):
            if time.time() - stale.stat().st_mtime > 2 * _FETCH_LIMIT_S:
                shutil.rmtree(stale, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder.parent) as scratch:
            draft = Path(scratch) / release
            _install(release, draft)
            if not _holds_package(folder):  # Another process may have fetched it meanwhile.
                shutil.rmtree(folder, ignore_errors=True)
                draft.rename(folder)
    except (OSError, subprocess.TimeoutExpired) as error:
        if not _holds_package(folder):
            raise SlotsimError(
                f"cannot fetch SGLang {release} into {folder.parent}: {error}. "
                "Try again, or set SLOTSIM_CACHE to another folder."
            ) from None


def _install(release: str, draft: Path) -> None:
    command = [*_installer(), "--no-deps", "--only-binary=:all:", "--target", str(draft)]
    done = subprocess.run(
        [*command, f"sglang=={release}"],
        capture_output=True,
        text=True,
        errors="replace",
        stdin=subprocess.DEVNULL,
        timeout=_FETCH_LIMIT_S,
    )
    if done.returncode or not _holds_package(draft):
        lines = [line for line in done.stderr.splitlines() if line.strip() and "notice" not in line]
        cause = lines[-1].strip() if lines else "the download holds no sglang package"
        raise SlotsimError(
            f"cannot fetch SGLang {release} ({cause}). Check the network and the version "
            f"({', '.join(RELEASES)} are known), or use --engine PATH."
        )


def _installer() -> list[str]:
    if importlib.util.find_spec("pip"):
        command = [sys.executable, "-m", "pip", "install", "--no-compile", "--no-input"]
        if sys.platform != "linux":
            # The wheels are built for Linux, but all except the Rust tree core is plain Python.
            command += ["--platform", "manylinux_2_34_x86_64"]
        return command
    uv = shutil.which("uv")
    if uv is None:
        raise SlotsimError("fetching a release needs pip: run python -m ensurepip.")
    return [uv, "pip", "install", "--python", sys.executable]

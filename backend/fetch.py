"""Fetch a published release into the cache, whatever pip or uv is set to do for installs."""

import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from filelock import FileLock
from packaging.version import Version

from slotsim.backend.record import EngineRecord
from slotsim.errors import SlotsimError

_LIMIT_S = 1800
_FOREIGN_PYTHON, _FOREIGN_PLATFORM = "3.12", "manylinux_2_34_x86_64"
"""Where no wheel fits this machine, this one's Python files do. Its compiled parts are dropped."""

_NOT_FOR_A_FETCH = {
    **dict.fromkeys(("PIP_REQUIRE_HASHES", "PIP_REQUIRE_VIRTUALENV", "UV_REQUIRE_HASHES"), "0"),
    **dict.fromkeys(("PIP_CONSTRAINT", "PIP_REQUIREMENT"), os.devnull),
    **dict.fromkeys(("UV_CONSTRAINT", "UV_OVERRIDE"), os.devnull),
}
"""These pin an environment, and the cache is none. A variable wins over pip's own files too."""

_NETWORK = re.compile(r"Retrying|Connection|ProxyError|SSLError|timed out|error sending request")
_NO_WHEEL = re.compile(r"No matching distribution|No solution found")


def is_fetched(record: EngineRecord, release: str, folder: Path) -> bool:
    return record.is_in(folder) and _other_version_in(record, release, folder) is None


def fetch(record: EngineRecord, release: str, folder: Path) -> None:
    """Unpack the wheel beside its place and then rename it, so the cache is never half-made."""
    if not record.distribution:
        raise SlotsimError(f"{record.title}'s record names no distribution. Use --engine PATH.")
    print(f"Fetching {record.title} {release}, once, into {folder}", file=sys.stderr)
    draft = folder.with_name(f".draft-{release}")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent.with_name(f"{folder.parent.name}-{release}.lock")):
            if not is_fetched(record, release, folder):  # Another process may have been first.
                shutil.rmtree(draft, ignore_errors=True)  # A fetch that was killed left it.
                try:
                    _unpack(record, release, draft)
                    shutil.rmtree(folder, ignore_errors=True)
                    draft.rename(folder)
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
    except (OSError, subprocess.TimeoutExpired, zipfile.BadZipFile) as error:
        if not is_fetched(record, release, folder):
            raise SlotsimError(
                f"cannot fetch {record.title} {release} into {folder.parent}: {error}. "
                "Try again, or set SLOTSIM_CACHE to another folder."
            ) from None


def _unpack(record: EngineRecord, release: str, draft: Path) -> None:
    wanted, failure = f"{record.distribution}=={release}", f"cannot fetch {record.title} {release}"
    said = _download(wanted, draft, is_foreign=False)
    is_foreign = said is not None and bool(_NO_WHEEL.search(said)) and not _NETWORK.search(said)
    if is_foreign:
        said = _download(wanted, draft, is_foreign=True)
    if said is not None:
        raise SlotsimError(f"{failure}: {_cause(record, said)} Or use --engine PATH.")
    for wheel in draft.glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            names = archive.namelist()
            archive.extractall(draft, (n for n in names if not n.endswith(record.unfetched)))
        wheel.unlink()
    if not record.is_in(draft):
        raise SlotsimError(f"{failure}: the download holds no {record.package} package.")
    if other := _other_version_in(record, release, draft):
        raise SlotsimError(
            f"{failure}: the installer gave {other}. Look for an override in its settings."
        )
    if is_foreign:
        print("No wheel fits this machine, so only its Python code will run.", file=sys.stderr)
    needless = (*record.unfetched, *[".so"] * is_foreign)
    for path in [each for each in draft.rglob("*") if each.as_posix().endswith(needless)]:
        path.unlink()


def _download(wanted: str, draft: Path, *, is_foreign: bool) -> str | None:
    """What the installer said, if it failed. pip leaves a wheel in the folder, and uv its files."""
    if importlib.util.find_spec("pip"):
        # The wheel is wanted once, so a copy in pip's cache would only fill the disk.
        flags = ["--no-input", "--no-cache-dir", "--dest", str(draft)]
        command = [sys.executable, "-m", "pip", "download", *flags]
        platform = ["--platform", _FOREIGN_PLATFORM]
    elif uv := shutil.which("uv"):
        command = [uv, "pip", "install", "--python", sys.executable, "--target", str(draft)]
        platform = ["--python-platform", "x86_64-manylinux_2_34"]
    else:
        raise SlotsimError("fetching a release needs pip: run python -m ensurepip.")
    command += ["--python-version", _FOREIGN_PYTHON, *platform] * is_foreign
    done = subprocess.run(
        [*command, "--no-deps", "--only-binary=:all:", wanted],
        env=os.environ | _NOT_FOR_A_FETCH,
        capture_output=True,
        text=True,
        errors="replace",
        stdin=subprocess.DEVNULL,
        timeout=_LIMIT_S,
    )
    return done.stderr if done.returncode else None


def _cause(record: EngineRecord, said: str) -> str:
    lines = [line.strip() for line in said.splitlines() if line.strip() and "notice" not in line]
    if trouble := [line for line in lines if _NETWORK.search(line)]:
        return f"the index cannot be reached ({trouble[-1][:300]}). Check the network."
    if _NO_WHEEL.search(said):
        return f"the index has no wheel of it. These are known: {', '.join(record.releases)}."
    return f"the installer says: {lines[-1].rstrip('.') if lines else 'nothing'}."


def _other_version_in(record: EngineRecord, release: str, folder: Path) -> str | None:
    found = importlib.metadata.distributions(name=record.distribution, path=[str(folder)])
    versions = (each.version for each in found)
    return next((each for each in versions if Version(each).public != str(Version(release))), None)

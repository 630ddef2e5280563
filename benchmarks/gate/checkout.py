"""Make a git checkout of SGLang 1.0.1, with one of the benchmark's changes left uncommitted in it.

    python benchmarks/gate/checkout.py FOLDER [CHANGE]

A second call with the same folder undoes the last change first.
"""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import msgspec

from slotsim.backend.edits import Edit
from slotsim.backend.releases import locate
from slotsim.backend.sglang.record import RECORD

RELEASE = "1.0.1"
_MARK = ".git/slotsim-benchmark"


class Change(msgspec.Struct, frozen=True):
    name: str
    harmless: bool
    summary: str
    edits: tuple[Edit, ...]


def changes_in(name: str) -> list[Change]:
    text = (Path(__file__).parent / f"{name}.toml").read_text()
    return msgspec.convert(tomllib.loads(text)["changes"], list[Change])


def check_out(folder: Path, change: Change | None = None) -> None:
    if not (folder / _MARK).exists():
        _make_repository(folder)
    _git(folder, "checkout", "--quiet", "--", ".")
    for edit in change.edits if change else ():
        path = folder / "python" / edit.file
        text = path.read_text()
        if edit.old not in text:
            raise SystemExit(f"{path} does not have {edit.old!r}")
        path.write_text(text.replace(edit.old, edit.new))


def _make_repository(folder: Path) -> None:
    folder.mkdir(parents=True)  # It refuses a folder that exists, whose edits could be lost.
    shutil.copytree(f"{locate(RECORD, RELEASE)}/sglang", folder / "python" / "sglang")
    (folder / ".gitignore").write_text("__pycache__\n*.so\n.slotsim\n")
    _git(folder, "init", "--quiet", "--initial-branch=main")
    _git(folder, "add", "--all")
    _git(folder, "commit", "--quiet", "--no-verify", "--no-gpg-sign", "-m", f"SGLang {RELEASE}")
    (folder / _MARK).touch()


def _git(folder: Path, *arguments: str) -> None:
    settings = ("-c", "user.name=slotsim", "-c", "user.email=", "-c", "gc.auto=0")
    subprocess.run(["git", *settings, *arguments], cwd=folder, check=True)


def main(folder: str, name: str | None = None) -> None:
    changes = {each.name: each for each in (*changes_in("tuning"), *changes_in("changes"))}
    if name is not None and name not in changes:
        raise SystemExit(f"No change is called {name}. There are: {', '.join(changes)}")
    check_out(Path(folder), changes[name] if name else None)
    print(changes[name].summary if name else f"{folder} is SGLang {RELEASE}, unchanged.")


if __name__ == "__main__":
    main(*sys.argv[1:])

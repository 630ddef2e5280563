"""Ask git about the checkout that an engine is in. Nothing here changes the checkout."""

import difflib
import os
import re
import shlex
import subprocess
from pathlib import Path

from slotsim.errors import SlotsimError

_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
"""A hook has these, and they would make git answer for another checkout."""


def ask(folder: Path, *arguments: str) -> bytes:
    done = _run(folder, *arguments)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().split("\n")[0]
        raise SlotsimError(
            f"--base needs the engine's git checkout, but in {folder} git says: {cause}. "
            "Name the checkout with --engine PATH."
        )
    return done.stdout


def paths(folder: Path, *arguments: str) -> list[str]:
    """The answer to a command that has `-z` among its arguments."""
    return [os.fsdecode(path) for path in ask(folder, *arguments).split(b"\0") if path]


def top_of(folder: Path) -> Path:
    return Path(os.fsdecode(ask(folder, "rev-parse", "--show-toplevel").rstrip(b"\n"))).resolve()


def commit_of(folder: Path, ref: str) -> str | None:
    arguments = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    return _run(folder, *arguments).stdout.decode().strip() or None


def fork_point(top: Path, ref: str, head: str = "HEAD") -> str:
    """The commit at which `head` left `ref`. A CI checkout often has only `origin/REF`."""
    names = (ref, f"origin/{ref}", *(f"{remote}/{ref}" for remote in _remotes(top)))
    commit = next(filter(None, (commit_of(top, name) for name in names)), None)
    is_shallow = ask(top, "rev-parse", "--is-shallow-repository").strip() == b"true"
    if commit is None:
        raise SlotsimError(
            f"--base: {top} has no commit, branch or tag {ref!r}. {_advice(top, ref, is_shallow)}"
        )
    if fork := _run(top, "merge-base", commit, head).stdout.decode().strip():
        return fork
    if is_shallow:
        raise SlotsimError(
            f"--base: {top} is a shallow clone, whose history ends before the commit where "
            f"{head} left {ref}. To get it, {_fetch(top, ref, is_shallow)}."
        )
    raise SlotsimError(f"--base: {ref} and {head} have no common ancestor in {top}.")


def changed_since(top: Path, commit: str, *within: str) -> list[str]:
    """The files that differ from a commit, whether or not they are committed, or even added."""
    listed = paths(top, "diff", "--name-only", "--no-renames", "-z", commit, "--", *within)
    untracked = paths(top, "ls-files", "-z", "-o", "--exclude-standard", "--", *within)
    return sorted({*listed, *(path for path in untracked if not _is_installed(top, path))})


def _is_installed(top: Path, path: str) -> bool:
    """An environment in the checkout is no part of a change, even if git does not ignore it."""
    folders = (top / folder for folder in Path(path).parents[:-1])
    return any(each.name == "__pycache__" or (each / "pyvenv.cfg").exists() for each in folders)


def changed_between(top: Path, start: str, end: str) -> list[str]:
    return paths(top, "diff", "--name-only", "--no-renames", "-z", start, end, "--")


def files_at(top: Path, commit: str) -> set[str]:
    return set(paths(top, "ls-tree", "-r", "--name-only", "-z", commit))


def file_at(top: Path, commit: str, path: str) -> bytes:
    return ask(top, "cat-file", "blob", f"{commit}:{path}")


def mentioning(top: Path, word: str, *within: str) -> list[str]:
    """The files that have a word in them, whether or not they have been added."""
    flags = ("--files-with-matches", "-z", "--untracked", "--no-color", "-w", "-F")
    listed = _run(top, "grep", *flags, "-e", word, "--", *within).stdout
    return [os.fsdecode(path) for path in listed.split(b"\0") if path]


def _advice(top: Path, ref: str, is_shallow: bool) -> str:
    """What to do about a ref that the checkout does not have."""
    listed = ask(top, "for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes")
    nearest = difflib.get_close_matches(ref, os.fsdecode(listed).split(), n=1, cutoff=0.75)
    guess = f"Did you mean {nearest[0]!r}? " if nearest else ""
    if not _remotes(top):
        return guess.strip() or "`git branch` lists its branches."
    return f"{guess}If the remote has it, {_fetch(top, ref, is_shallow)}."


def _fetch(top: Path, ref: str, is_shallow: bool) -> str:
    """The command that brings a ref and its history. `main~2` needs `main`, and `HEAD~2` none."""
    remotes, name = _remotes(top), re.split(r"[~^]|@\{", ref)[0]
    usual = "origin" if "origin" in remotes or not remotes else remotes[0]
    remote = next((each for each in remotes if name.startswith(f"{each}/")), usual)
    branch = name.removeprefix(f"{remote}/")
    wanted = [f"{branch}:refs/remotes/{remote}/{branch}"] * (branch not in ("HEAD", "@"))
    command = shlex.join(["git", "fetch", *["--unshallow"] * is_shallow, remote, *wanted])
    return f"run `{command}`" + ", or give actions/checkout `fetch-depth: 0`" * is_shallow


def _remotes(top: Path) -> list[str]:
    return os.fsdecode(ask(top, "remote")).split()


def _run(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    environment = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    try:
        return subprocess.run(
            command, capture_output=True, stdin=subprocess.DEVNULL, env=environment
        )
    except OSError as error:
        raise SlotsimError(f"--base needs git: {error.strerror}.") from None

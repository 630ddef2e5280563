"""Ask git about the checkout that an engine is in. Nothing here changes the checkout."""

import os
import shlex
import subprocess
from pathlib import Path

from slotsim.errors import SlotsimError

_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
"""A hook inherits these, and they would make git answer for another checkout."""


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
    commit = commit_of(top, ref) or commit_of(top, f"origin/{ref}")
    is_shallow = ask(top, "rev-parse", "--is-shallow-repository").strip() == b"true"
    branch = ref.removeprefix("origin/")
    wanted = f"{branch}:refs/remotes/origin/{branch}"
    fetch = shlex.join(["git", "fetch", *["--unshallow"] * is_shallow, "origin", wanted])
    remedy = f"run `{fetch}`" + ", or give actions/checkout `fetch-depth: 0`" * is_shallow
    if commit is None:
        raise SlotsimError(
            f"--base: {top} has no commit, branch or tag {ref!r}. If the remote has it, {remedy}."
        )
    if fork := _run(top, "merge-base", commit, head).stdout.decode().strip():
        return fork
    if is_shallow:
        raise SlotsimError(
            f"--base: {top} is a shallow clone, whose history ends before the commit where "
            f"{head} left {ref}. To get it, {remedy}."
        )
    raise SlotsimError(f"--base: {ref} and {head} have no common ancestor in {top}.")


def changed_since(top: Path, commit: str, *within: str) -> list[str]:
    """The files that differ from a commit, whether or not they are committed, or even added."""
    listed = paths(top, "diff", "--name-only", "--no-renames", "-z", commit, "--", *within)
    return sorted(
        {*listed, *paths(top, "ls-files", "-z", "-o", "--exclude-standard", "--", *within)}
    )


def _run(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    command = ["git", "--no-optional-locks", "--literal-pathspecs", "-C", str(folder), *arguments]
    environment = {name: value for name, value in os.environ.items() if name not in _PLACES}
    try:
        return subprocess.run(
            command, capture_output=True, stdin=subprocess.DEVNULL, env=environment
        )
    except OSError as error:
        raise SlotsimError(f"--base needs git: {error.strerror}.") from None

"""Choose the base for a GitHub event, and fetch just enough history to compare with it."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from slotsim.errors import SlotsimError
from slotsim.sim.gate import git

_DEEPER = ("--deepen=1", "--deepen=32", "--deepen=1024", "--unshallow")


class Base(NamedTuple):
    name: str
    """What the summary calls it."""
    ref: str


def base_of(event_name: str, event: Mapping[str, Any], checkout: Path) -> Base | None:
    """None for an event that is about no change, such as a schedule."""
    if event_name == "pull_request_target":
        raise SlotsimError(
            "pull_request_target checks out the base, and would run a pull request's code with "
            "your secrets if it did not. Use the pull_request event."
        )
    if request := event.get("pull_request"):
        # The event's base can be older than the one that GitHub made its test merge on. What has
        # landed between the two would then count as the pull request's work.
        parents = _parents(checkout)
        is_test_merge = parents[1:] == [request["head"]["sha"]]
        branch = request["base"]["ref"]
        return Base(branch, "HEAD^" if is_test_merge else f"origin/{branch}")
    if group := event.get("merge_group"):
        return Base(group["base_ref"].removeprefix("refs/heads/"), group["base_sha"])
    if event_name == "push":
        default = event["repository"]["default_branch"]
        if event["ref"] != f"refs/heads/{default}":
            # Against the last push, a red branch would turn green with any further commit.
            return Base(default, f"origin/{default}")
        if event["before"].strip("0"):
            return Base(f"{default} before the push", event["before"])
    return None


def fetched(ref: str, checkout: Path) -> str:
    """The commit that `ref` names, with history down to where the checkout left it."""
    name = re.split(r"[~^]", ref)[0]
    tip = _tip(name, checkout)
    wanted = tip + ref.removeprefix(name)
    for deeper in _DEEPER:
        if not _is_shallow(checkout) or _has_fork_point(checkout, wanted):
            break
        _fetch(checkout, [deeper], _ends(checkout, "HEAD", tip))
    if commit := git.commit_of(checkout, wanted):
        return commit
    raise SlotsimError(f"the base {ref!r} names no commit. Check the `base` input.")


def _tip(name: str, checkout: Path) -> str:
    """A runner that keeps its workspace has old copies of origin's branches, so those come last."""
    branch = name.removeprefix("origin/")
    if branch == name and (commit := git.commit_of(checkout, name)):
        return commit
    if not name or re.search(r"^\+|[:*]", name):  # git would read these as a refspec.
        raise SlotsimError(f"the base {name!r} is not a git ref, a release or a folder.")
    remote_name = name if branch == name else f"refs/heads/{branch}"
    try:
        _fetch(checkout, ["--depth=1"] * _is_shallow(checkout), [remote_name])
    except SlotsimError:
        if commit := git.commit_of(checkout, f"origin/{branch}"):
            return commit
        raise
    return _ask(checkout, "rev-parse", "FETCH_HEAD^{commit}")


def _has_fork_point(checkout: Path, ref: str) -> bool:
    """While a line of either side's own commits is cut off, the merge base may be a false one."""
    commit = git.commit_of(checkout, ref)
    if commit is None:
        return False
    is_ancestor = not _ask(checkout, "rev-list", "--max-count=1", f"HEAD..{commit}", "--")
    return is_ancestor or not _ends(checkout, f"HEAD...{commit}")


def _ends(checkout: Path, *revisions: str) -> list[str]:
    """The commits at which the clone's history stops."""
    return _ask(checkout, "rev-list", "--max-parents=0", *revisions, "--").split()


def _parents(checkout: Path) -> list[str]:
    """A shallow clone hides them everywhere but in the commit's own text."""
    header = _ask(checkout, "cat-file", "commit", "HEAD").partition("\n\n")[0]
    return re.findall(r"^parent (\w+)$", header, re.MULTILINE)


def _is_shallow(checkout: Path) -> bool:
    return _ask(checkout, "rev-parse", "--is-shallow-repository") == "true"


def _ask(checkout: Path, *arguments: str) -> str:
    return git.ask(checkout, *arguments).decode(errors="replace").strip()


def _fetch(checkout: Path, flags: list[str], refs: list[str]) -> None:
    plain = ["--quiet", "--no-tags", "--no-recurse-submodules"]
    done = subprocess.run(
        ["git", "-C", str(checkout), "fetch", *plain, *flags, "--", "origin", *refs],
        env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise SlotsimError(
            f"cannot fetch the base from origin ({cause}). Check the `base` input, or give "
            "actions/checkout `fetch-depth: 0`."
        )

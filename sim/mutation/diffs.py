"""Read a unified diff, and say which files it is about."""

import os
import re
from collections.abc import Sequence

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchedFile, PatchSet

from slotsim.errors import SlotsimError

_GIT_HEADER = re.compile(
    r"^diff --git .*\n(?P<more>(?:(?!diff )[a-z].*\n){0,8})"
    r"--- (?P<source>[^\t\n]+).*\n\+\+\+ (?P<target>[^\t\n]+).*\n",
    re.MULTILINE,
)


def parse(text: str, name: str) -> list[PatchedFile]:
    try:
        files = list(PatchSet(_GIT_HEADER.sub(_without_spaces, text.removesuffix("\n") + "\n")))
    except UnidiffParseError as error:
        raise SlotsimError(f"{name} is a broken diff: {str(error).strip()}") from None
    if not files:
        raise SlotsimError(f"{name} is not a unified diff. Save what `git diff` prints.")
    return files


def path_of(patch: PatchedFile) -> str:
    name = patch.source_file if patch.target_file == "/dev/null" else patch.target_file
    return _header(patch, "to") or re.sub(r"^[ab]/", "", _unquoted(name))


def origin_of(patch: PatchedFile) -> str | None:
    """The path that the file was moved or copied from."""
    return _header(patch, "from")


def by_file(patches: Sequence[PatchedFile]) -> dict[str, list[PatchedFile]]:
    """Each file's commits from the oldest on, under the last path that it has."""
    files: dict[str, list[PatchedFile]] = {}
    for patch in patches:
        earlier = files.pop(_header(patch, "from", verbs="rename") or path_of(patch), [])
        files[path_of(patch)] = [*earlier, patch]
    return files


def _header(patch: PatchedFile, end: str, verbs: str = "rename|copy") -> str | None:
    found = re.search(rf"^(?:{verbs}) {end} (.+)$", str(patch.patch_info or ""), re.MULTILINE)
    return _unquoted(found[1]) if found else None


def _unquoted(name: str) -> str:
    """git quotes an unusual path as C would, with its bytes in octal."""
    if not name.startswith('"'):
        return name
    escaped = name[1:].removesuffix('"').encode().decode("unicode_escape", "replace")
    return os.fsdecode(escaped.encode("latin-1", "replace"))


def _without_spaces(header: re.Match[str]) -> str:
    """The line `diff --git A B` cannot be split where the paths have spaces, so escape those."""
    source, target = (
        '"{}"'.format(name.strip('"').replace(" ", r"\040")) if " " in name else name
        for name in (header["source"], header["target"])
    )
    return f"diff --git {source} {target}\n{header['more']}--- {source}\n+++ {target}\n"

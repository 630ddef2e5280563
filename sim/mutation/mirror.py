"""A view of the user's tree with the tests that only an unapplied patch has. Nothing is changed.

All else in it is a link, so such a test finds its conftest.py, its helpers and pytest's settings.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from slotsim.files import write_text

FOLDER = "slotsim-patch"


def mirrored(arguments: Sequence[str], patch_tests: Mapping[str, str], scratch: Path) -> list[str]:
    """pytest's arguments, with the view's path for each that names such a test."""
    changed, options = [], []
    for argument in arguments:
        path, separator, node = argument.partition("::")
        name = next((each for each in patch_tests if f"/{path}".endswith(f"/{each}")), None)
        if name is None or os.path.lexists(path):
            changed.append(argument)
            continue
        patched = Path(os.path.abspath(path.removesuffix(name) or "."))  # noqa: PTH100
        top, view = Path(os.path.commonpath([patched, Path.cwd()])), scratch / FOLDER
        below = patched.relative_to(top)
        if not view.exists():
            _mirror(top, view, {below / each: text for each, text in patch_tests.items()})
            options = [f"--confcutdir={view}"]
        changed.append(f"{view / below / name}{separator}{node}")
    return changed + options


def _mirror(top: Path, view: Path, texts: Mapping[Path, str]) -> None:
    for path, text in texts.items():
        write_text(view / path, text)
    for folder in {folder for path in texts for folder in path.parents}:
        for entry in (top / folder).glob("*"):
            link = view / folder / entry.name
            if entry.name != "__pycache__" and not link.exists():
                link.symlink_to(entry)

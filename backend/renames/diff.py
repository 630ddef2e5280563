"""What a change renames or moves, from the two texts of each file that it touches."""

import importlib.util
import os
from collections.abc import Mapping
from pathlib import Path

from slotsim.backend.protocol import Renamed
from slotsim.backend.renames.match import is_gone, pair_up
from slotsim.backend.renames.outline import Outline, defined_in, fields_in, outlines_of, sizes_in

MOST_LOST_NAMES = 150
"""With more, the two sides are far apart versions. Pairing those would be slow and unsure."""
MOST_OTHER_FILES = 20
"""Up to so many changed files outside the ownership code are searched for code that has moved."""


def renamed_in(
    before: Mapping[Path, str | None], root: Path, ownership: tuple[str, ...] = ("",)
) -> Renamed:
    """`before` has the base's text of each file, or None. The change's text is on disk."""
    paths = {os.path.relpath(path, root): path for path in before}
    others = [file for file in paths if not file.startswith(ownership)]
    texts: dict[str, tuple[str, str]] = {}
    lost: dict[str, set[str]] = {}
    for file in sorted(paths.keys() - (others if len(others) > MOST_OTHER_FILES else ())):
        old_text, text = before[paths[file]] or "", read_source(paths[file]) or ""
        if _names(old_text) != _names(text):
            texts[file] = old_text, text
            lost[file] = _lost_names(old_text, text) if file.startswith(ownership) else set()
            if len(set().union(*lost.values())) > MOST_LOST_NAMES:
                return ()
    if not any(lost.values()):
        return ()
    old: dict[str, Outline] = {}
    now: dict[str, Outline] = {}
    for file, (old_text, text) in texts.items():
        old |= outlines_of(file, old_text)
        now |= outlines_of(file, text)
    gone = (each for each in old.values() if lost[each.file] and is_gone(each, now))
    new = (each for place, each in now.items() if place not in old)
    return tuple(sorted(pair_up(gone, new).items()))


def read_source(path: Path) -> str | None:
    """None if there is no such file. What is wrong with its text is for its import to say."""
    try:
        return importlib.util.decode_source(path.read_bytes())
    except (OSError, SyntaxError, UnicodeDecodeError):
        return None


def _lost_names(old: str, now: str) -> set[str]:
    """With those that have lost most of their text, as where an old name only calls the new one."""
    sizes = sizes_in(now)
    emptied = {name for name, size in sizes_in(old).items() if 2 * sizes[name] < size}
    return emptied.union(defined_in(old) - defined_in(now), fields_in(old) - fields_in(now))


def _names(text: str) -> set[object]:
    return {*defined_in(text).items(), *fields_in(text)}

"""What a change renames or moves, from the two texts of each file that it touches."""

import importlib.util
import os
from collections.abc import Mapping
from pathlib import Path

from slotsim.backend.protocol import Renamed
from slotsim.backend.renames.match import is_gone, pair_up
from slotsim.backend.renames.outline import Outline, defined_in, fields_in, outlines_of, sizes_in


def renamed_in(before: Mapping[Path, str | None], root: Path) -> Renamed:
    """`before` has the base's text of each file, or None. The change's text is on disk."""
    texts = {
        os.path.relpath(path, root): (text or "", read_source(path) or "")
        for path, text in before.items()
    }
    changed = {file: pair for file, pair in texts.items() if _names(pair[0]) != _names(pair[1])}
    if not any(_has_lost_a_name(*pair) for pair in changed.values()):
        return ()
    old: dict[str, Outline] = {}
    now: dict[str, Outline] = {}
    for file, (old_text, text) in changed.items():
        old |= outlines_of(file, old_text)
        now |= outlines_of(file, text)
    gone = (each for each in old.values() if is_gone(each, now))
    new = (each for place, each in now.items() if place not in old)
    return tuple(sorted(pair_up(gone, new).items()))


def read_source(path: Path) -> str | None:
    """None if there is no such file. What is wrong with its text is for its import to say."""
    try:
        return importlib.util.decode_source(path.read_bytes())
    except (OSError, SyntaxError, UnicodeDecodeError):
        return None


def _has_lost_a_name(old: str, now: str) -> bool:
    """Or most of a function, as where its old name is kept only to call the new one."""
    sizes = sizes_in(now)
    is_emptied = any(2 * sizes[name] < size for name, size in sizes_in(old).items())
    return is_emptied or bool(_names(old) - _names(now))


def _names(text: str) -> set[object]:
    return {*defined_in(text).items(), *fields_in(text)}

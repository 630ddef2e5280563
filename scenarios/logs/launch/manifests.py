"""Tell whether two keys of a manifest belong to one container or service."""

import re
from collections.abc import Sequence

_KEY = re.compile(r"""(- +)?["']?(?:command|args|entrypoint|cmd)["']?:""", re.IGNORECASE)
_NEW_FILE = re.compile(r"---$|```|FROM ")
_BORDER = re.compile(
    r"""- ["']?[\w.-]+["']?:(?: |$)|- \{"""
    r"""|(?!(?i:command|args|entrypoint|cmd):)[\w.-]+: *(?:[#&].*)?$"""
    rf"|;$|\}},?$|{_NEW_FILE.pattern}"
)
"""A line at which another container or service may begin, unless its indentation says not."""
_LONGEST_VALUE_LINES = 100


def are_together(lines: Sequence[str], indents: Sequence[int], one: int, other: int) -> bool:
    """Whether the keys that two lines stand under have the same owner."""
    first, last = sorted((one, other))
    if not any(map(_BORDER.match, lines[first + 1 : last + 1])):
        return True
    upper, lower = _key_above(lines, first), _key_above(lines, last)
    if upper is None or lower is None or lines[lower].startswith("-"):
        return False
    between = [at for at in range(upper + 1, lower) if lines[at][:1] not in ("", "#")]
    column = indents[lower]
    if not (column or any(indents[at] for at in between)):
        return False  # The paste has lost its indentation.
    upper_column = indents[upper] + len(lines[upper]) - len(lines[upper].lstrip("- "))
    # A selection often leaves out the spaces ahead of its first line.
    is_level = upper_column == column or (upper_column < column and not indents[upper])
    return is_level and all(
        indents[at] >= column and not _NEW_FILE.match(lines[at]) for at in between
    )


def _key_above(lines: Sequence[str], line: int) -> int | None:
    above = range(line, max(line - _LONGEST_VALUE_LINES, -1), -1)
    return next((at for at in above if _KEY.match(lines[at])), None)

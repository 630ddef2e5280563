"""Keep the lists' entries and the base's findings recognisable after a rename or a move."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from slotsim.backend.edits import Edit
from slotsim.backend.protocol import Renamed
from slotsim.backend.renames.outline import name_of
from slotsim.sim.results import Finding, Result


def with_former_names(result: Result, renamed: Renamed) -> Result:
    """The result, in which each finding in a renamed function also has its old name."""
    if not renamed:
        return result
    return replace(result, findings=tuple(_with_former(each, renamed) for each in result.findings))


def followed(cure: Sequence[Edit], renamed: Renamed) -> list[Edit]:
    """The edits in today's names, for their own file and for each one that its code moved to."""
    return [moved for edit in cure for moved in _followed(edit, renamed)]


def _with_former(finding: Finding, renamed: Renamed) -> Finding:
    file = (finding.site or "").rpartition(":")[0]
    for old, now in renamed:
        is_there = now.partition(":")[0].endswith(file) and name_of(now) == finding.function
        if is_there and name_of(old) != finding.function:
            return replace(finding, formerly=name_of(old))
    return finding


def _followed(edit: Edit, renamed: Renamed) -> Iterator[Edit]:
    names = {name_of(old): name_of(now) for old, now in renamed if name_of(old) != name_of(now)}
    moves = ((old.partition(":")[0], now.partition(":")[0]) for old, now in renamed)
    files = (edit.file, *(now for old, now in moves if old.endswith(edit.file)))
    # A new name may not have reached every use of the old word, so the old text is tried too.
    olds = (edit.old, _in_new_names(edit.old, names))
    for file in dict.fromkeys(files):
        for old in dict.fromkeys(olds):
            yield Edit(file=file, old=old, new=_in_new_names(edit.new, names))


def _in_new_names(text: str, names: dict[str, str]) -> str:
    return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text)

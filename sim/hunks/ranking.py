"""Put a change's hunks in the order in which to try them, and join those that go together."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from slotsim.sim.hunks.diff import Piece, Source, code_in, words_in
from slotsim.sim.hunks.jobs import Reach
from slotsim.sim.hunks.places import function_of
from slotsim.sim.results import Finding

Unit = frozenset[Piece]
"""A hunk, or all the hunks of one rename. They are undone together."""

_DECLARATIONS = ("import ", "from ", "def ", "class ", "async def ")


class Ranked(NamedTuple):
    """Each list has the likeliest first."""

    ran: list[Unit]
    """In a function that the scenario ran."""
    outer: list[Unit]
    """In no function that both sides have, so their effect may have come with the import."""
    rest: list[Unit]
    suspected: list[list[Unit]]
    """Those of `ran` that are in each suspect's function, or in each frame of a crash."""


def ranked(sources: Sequence[Source], reach: Reach, finding: Finding) -> Ranked:
    named = [each.place for each in finding.suspects]
    named += [(each.file, each.function) for each in reversed(finding.frames)]

    def distance(piece: Piece) -> tuple[int, ...]:
        file = piece.source.file
        steps = reach.steps.get(file.path, {})
        if piece.is_comment or (reach.steps and not steps and file.before and file.after):
            return (2,)  # Not to be parsed: between two releases there are thousands.
        if (function := function_of(piece)) is None:
            return 1, _only_declares(piece), not steps
        near = range(piece.new.start, piece.new.stop + 2)
        last, own = (max(steps.get(n, 0) for n in lines) for lines in (function.lines, near))
        last = max(last, steps.get(function.lines.stop, 0))
        place = (file.shown, function.qualname.rpartition(".")[2])
        standing = named.index(place) if place in named else len(named)
        group = 0 if last else 2 if steps or reach.steps else 1
        return group, bool(piece.renames), standing, not own, -min(last, finding.step)

    pieces = [piece for source in sources for piece in source.pieces]
    distances = {piece: distance(piece) for piece in pieces}
    groups: list[list[Unit]] = [[], [], []]
    for unit in _units(sorted(pieces, key=distances.__getitem__), sources):
        groups[min(distances[piece][0] for piece in unit)].append(unit)
    suspected: dict[int, list[Unit]] = {}
    for unit in groups[0]:
        _, _, standing, *_ = min(distances[piece] for piece in unit)
        suspected.setdefault(standing, []).append(unit)
    suspected.pop(len(named), None)
    return Ranked(groups[0], groups[1], groups[2], [suspected[each] for each in sorted(suspected)])


def is_support(piece: Piece) -> bool:
    """It renames, imports or declares, and is undone only for another hunk's sake."""
    return bool(piece.renames) or _only_declares(piece)


def _only_declares(piece: Piece) -> bool:
    old, new = code_in(piece.removed), code_in(piece.added)
    is_whole_file = None in (piece.source.file.before, piece.source.file.after)
    names = all(line.strip().removesuffix(",").isidentifier() for line in (*old, *new))
    opens = [side[0].lstrip().startswith(_DECLARATIONS) for side in (old, new) if side]
    return is_whole_file or names or all(opens)


def _units(pieces: Iterable[Piece], sources: Sequence[Source]) -> list[Unit]:
    """A name that replaces another is a rename only if the base did not have it as well."""
    taken = {word for source in sources for word in words_in(source.old)}
    units: dict[object, list[Piece]] = {}
    for piece in pieces:
        is_rename = piece.renames and all(new not in taken for _, new in piece.renames)
        units.setdefault(piece.renames if is_rename else piece, []).append(piece)
    return [frozenset(unit) for unit in units.values()]

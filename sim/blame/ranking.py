"""Add up the clues by function, and give each function's likeliest line."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from slotsim.backend.edits import text_of
from slotsim.backend.sites import site_at
from slotsim.sim.blame.clues import Clue
from slotsim.sim.blame.source import excerpt
from slotsim.sim.results import Suspect

MOST_SUSPECTS = 5
PROOF = 1.5
"""The weight of a cure from which a place is called responsible."""


def ranked(clues: Iterable[Clue], place: Callable[[Clue], Hashable]) -> list[tuple[float, Clue]]:
    """For each place, the sum of its strongest clue of each sort, and the strongest of all."""
    strongest: dict[Hashable, dict[str, Clue]] = defaultdict(dict)
    for clue in clues:
        sorts = strongest[place(clue)]
        if clue.sort not in sorts or clue.weight > sorts[clue.sort].weight:
            sorts[clue.sort] = clue
    sums = [
        (sum(clue.weight for clue in sorts.values()), max(sorts.values(), key=lambda c: c.weight))
        for sorts in strongest.values()
    ]
    return sorted(sums, key=lambda pair: -pair[0])


def suspects_from(clues: Iterable[Clue]) -> list[Suspect]:
    suspects = []
    for _, clue in ranked(clues, lambda clue: id(clue.act.call.code))[:MOST_SUSPECTS]:
        code, line = clue.act.call.code, clue.act.statement.lineno
        suspects.append(
            Suspect(
                site=str(site_at(code, line)),
                function=code.co_name,
                why=clue.why,
                responsible=not suspects and clue.sort == "cure" and clue.weight >= PROOF,
                source=excerpt(text_of(code), line),
            )
        )
    return suspects

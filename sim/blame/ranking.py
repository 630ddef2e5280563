"""Add up the clues by function, and give each function's likeliest line."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from slotsim.backend.edits import text_of
from slotsim.backend.sites import site_at
from slotsim.sim.blame.clues import Clue
from slotsim.sim.blame.source import excerpt
from slotsim.sim.results import Suspect

MOST_SUSPECTS, BY_WEIGHT_ALONE = 6, 3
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


def _function_of(clue: Clue) -> int:
    return id(clue.act.call.code)


def suspects_from(clues: Sequence[Clue]) -> list[Suspect]:
    likeliest = [clue for _, clue in ranked(clues, _function_of)]
    told = [clue for _, clue in ranked((each for each in clues if each.is_told), _function_of)]
    chosen: dict[int, Clue] = {}
    for clue in (*likeliest[:BY_WEIGHT_ALONE], *told, *likeliest):
        chosen.setdefault(_function_of(clue), clue)
    # If changes in two functions repair it equally well, neither is shown to be the one.
    proven = {_function_of(each) for each in clues if each.sort == "cure" and each.weight >= PROOF}
    suspects: list[Suspect] = []
    for clue in list(chosen.values())[:MOST_SUSPECTS]:
        code, line = clue.act.call.code, clue.act.statement.lineno
        suspects.append(
            Suspect(
                site=str(site_at(code, line)),
                function=code.co_name,
                why=clue.why,
                responsible=not suspects and clue.sort == "cure" and proven == {_function_of(clue)},
                source=excerpt(text_of(code), line),
            )
        )
    return suspects

"""Tell an old fault that the change has made much wider from one that timing has only moved.

Timing moves a fault in both directions. If it only ever comes, it has grown.
"""

import math
from collections.abc import Iterator, Sequence

from slotsim.scenarios.scenario import Scenario
from slotsim.sim.novelty.echoes import BaseRuns
from slotsim.sim.results import Finding

WIDER_FACTOR = 3
WIDER_CHANCE = 0.001
"""How seldom a fault that has only moved may look as lopsided as one that is called wider."""
_LEAST_MOVED = math.ceil(-math.log2(WIDER_CHANCE))


def is_time_to_count(times_moved: int) -> bool:
    """Once chance could be ruled out, and then at each doubling."""
    rounds, rest = divmod(times_moved, _LEAST_MOVED)
    return not rest and rounds.bit_count() == 1


def why_wider(
    base: BaseRuns, finding: Finding, showing: Sequence[Scenario], others: Sequence[Scenario]
) -> str | None:
    """Replay on the base the scenarios that show it on the change, and then the others."""

    def echoes(scenarios: Sequence[Scenario]) -> Iterator[bool]:
        results = base.runs_for(finding, scenarios)
        return (bool(base.echo_of(finding, result)) for result in results if result)

    on_both = list(echoes(showing))
    shown, shared, lost, total = len(on_both), sum(on_both), 0, len(on_both)
    rest = echoes(others)
    while shown >= WIDER_FACTOR * (lost + shared) and (is_lost := next(rest, None)) is not None:
        lost, total = lost + is_lost, total + 1
    moved = shown - shared + lost
    chance = sum(math.comb(moved, n) for n in range(lost + 1)) / 2**moved
    if shown < WIDER_FACTOR * (lost + shared) or chance > WIDER_CHANCE:
        return None
    return (
        f"the base has this fault, but the change makes it much wider: {shown} "
        f"of {total} scenarios show it, against {lost + shared} on the base"
    )

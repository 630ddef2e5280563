"""A clue is one reason to suspect one statement. Each file beside this one draws one sort."""

from typing import NamedTuple

from slotsim.sim.blame.trace import Act


class Clue(NamedTuple):
    sort: str
    """A function's clues add up, but only the strongest of each sort counts."""
    act: Act
    weight: float
    """About 1 for a clue that would often be enough alone."""
    why: str
    is_told: bool = False
    """It is a part of the slot's or the lock's story, and is listed however little it weighs."""

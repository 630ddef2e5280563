"""When the suspects of two findings say that they have one cause."""

from slotsim.sim.novelty.likeness import identity
from slotsim.sim.results import Finding

AGREEING = 3
"""How many of each finding's suspects are compared."""


def have_one_cause(one: Finding, other: Finding) -> bool:
    """Two of one kind and pool need only agree on functions. Any others must agree on the line."""
    if one.name or other.name or "sync" in (one.kind, other.kind):
        return identity(one) == identity(other)
    hunks = [
        each.guilty.hunks for each in (one, other) if each.guilty and each.guilty.outcome == "found"
    ]
    if len(hunks) == 2:
        return hunks[0] == hunks[1]
    if one.race or other.race or not (one.suspects and other.suspects):
        return identity(one) == identity(other)
    if (one.kind, one.pool) == (other.kind, other.pool):
        # At another station, another line lets go of the slot, and that may outweigh the fault.
        is_second = _is_second_in(one, other) or _is_second_in(other, one)
        is_mutual = _leads_in(one, other) and _leads_in(other, one)
        return is_mutual or (is_second and identity(one) != identity(other))
    return one.suspects[0].site == other.suspects[0].site


def _is_second_in(one: Finding, other: Finding) -> bool:
    first = one.suspects[0]
    return any((each.site, each.why) == (first.site, first.why) for each in other.suspects[1:2])


def _leads_in(one: Finding, other: Finding) -> bool:
    """Whether the function of the first's first suspect is among the other's likeliest."""
    return one.suspects[0].place in [each.place for each in other.suspects[:AGREEING]]

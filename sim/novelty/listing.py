"""What has become of the listed faults on the engine under test."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from slotsim.backend.protocol import Info
from slotsim.sim.novelty.known import KnownFault
from slotsim.sim.novelty.witnesses import State


class Listing(Struct, frozen=True):
    fixed: tuple[str, ...] = ()
    """Their witnesses pass now."""
    unrecognised: tuple[str, ...] = ()
    """Their witnesses fail, but their tests no longer fit, so their findings carry no name."""
    foreign_pools: tuple[str, ...] = ()
    """Entries name them, and this engine has none such."""


def expected_on(info: Info, faults: Sequence[KnownFault]) -> list[KnownFault]:
    return [fault for fault in faults if fault.is_expected_on(info)]


def listing_of(states: Mapping[str, State], foreign_pools: tuple[str, ...] = ()) -> Listing:
    fixed, unrecognised = (
        tuple(name for name, state in states.items() if state == wanted)
        for wanted in ("fixed", "unrecognised")
    )
    return Listing(fixed, unrecognised, foreign_pools)

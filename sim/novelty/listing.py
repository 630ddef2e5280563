"""What has become of the listed faults on the engine under test."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from slotsim.backend.protocol import Info
from slotsim.backend.sglang.releases import RELEASES
from slotsim.sim.novelty.known import KnownFault
from slotsim.sim.novelty.witnesses import State


class Listing(Struct, frozen=True):
    fixed: tuple[str, ...] = ()
    """Their witnesses pass now."""
    unrecognised: tuple[str, ...] = ()
    """Their witnesses fail, but their tests no longer fit, so their findings carry no name."""


def expected_on(info: Info, faults: Sequence[KnownFault]) -> list[KnownFault]:
    """A project's own, and those of this release. Any other version is taken for the newest."""
    release = info.engine.rpartition(" ")[2]
    release = release if release in RELEASES else RELEASES[-1]
    return [each for each in faults if not each.is_published or release in each.entry.releases]


def listing_of(states: Mapping[str, State]) -> Listing:
    fixed, unrecognised = (
        tuple(name for name, state in states.items() if state == wanted)
        for wanted in ("fixed", "unrecognised")
    )
    return Listing(fixed, unrecognised)

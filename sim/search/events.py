"""What a search tells those who save, show or shrink its work."""

from collections.abc import Generator

from msgspec import Struct

from slotsim.scenarios.scenario import Scenario
from slotsim.sim.search.campaign import Discovery, Trouble


class Judging(Struct, frozen=True):
    """The oracle is about to rule on a finding, which may take long."""

    discovery: Discovery


class Found(Struct, frozen=True):
    """The campaign has a discovery with a cause that it lacked."""

    discovery: Discovery


class Simplified(Struct, frozen=True):
    """A discovery now has a plainer or a smaller scenario."""

    discovery: Discovery


class Troubled(Struct, frozen=True):
    trouble: Trouble
    scenario: Scenario


class RunEnded(Struct, frozen=True):
    """One more run is in the campaign. This is the last event of that run."""

    found: tuple[Discovery, ...]
    """Its findings as they were ruled on, whether or not the campaign already had their causes."""


class Shrinking(Struct, frozen=True):
    discovery: Discovery


class Blaming(Struct, frozen=True):
    """Its suspects are about to be looked for."""

    discovery: Discovery


class Surveying(Struct, frozen=True):
    """The known faults' witnesses are about to run on both sides of a gate."""


SearchEvent = Judging | Found | Simplified | Troubled | RunEnded | Shrinking | Blaming | Surveying
Events = Generator[SearchEvent, None, None]

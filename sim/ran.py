"""The finished records of the commands that are given their scenarios. Reports read only these."""

from msgspec import Struct

from slotsim.backend.protocol import Target
from slotsim.scenarios.reader import Source
from slotsim.sim.gate.comparison import Comparison
from slotsim.sim.novelty.listing import Listing
from slotsim.sim.results import Finding, Result
from slotsim.sim.search.campaign import INTERRUPTED, Discovery


class Ran(Struct, frozen=True):
    """A scenario, what it ran on, and what came of it."""

    source: Source
    target: Target
    result: Result
    assignments: tuple[str, ...] = ()
    allowed: tuple[Finding, ...] = ()
    """The findings that a list excuses. They are not among the result's."""
    comparison: Comparison | None = None
    listing: Listing = Listing()
    differs: bool = False
    """It ran where `[replay]` says that it failed, and did not show what `[expect]` says."""


class NotRun(Struct, frozen=True):
    """A scenario that could not be read or run. It is not a finding, and not a pass."""

    name: str
    error: str


class Replays(Struct, frozen=True):
    """What `run` made of its scenarios, in their order."""

    each: tuple[Ran | NotRun, ...]
    interrupted: bool = False

    @property
    def runs(self) -> list[Ran]:
        return [one for one in self.each if isinstance(one, Ran)]

    @property
    def not_run(self) -> list[NotRun]:
        return [one for one in self.each if isinstance(one, NotRun)]

    @property
    def exit_code(self) -> int:
        if self.not_run:
            return INTERRUPTED if self.interrupted else 2
        return 1 if any(ran.result.findings for ran in self.runs) else 0


class Shrunk(Struct, frozen=True):
    """What `shrink` made of a scenario."""

    name: str
    """Of the scenario that it began with."""
    ran: Ran
    """The smallest that still fails, or the scenario itself if it passes."""
    discovery: Discovery | None = None
    tries: int = 0


class Release(Struct, frozen=True):
    """What `bisect` saw on one release."""

    target: Target
    result: Result | None = None
    why_not_run: str = ""
    is_error: bool = False
    """slotsim failed, such as in the fetch, so the release may well run the scenario."""

    @property
    def name(self) -> str:
        return self.target.engine or ""

    @property
    def outcome(self) -> str:
        return self.result.verdict if self.result else "error" if self.is_error else "unsupported"


class SpecimenRun(Struct, frozen=True):
    target: Target
    result: Result
    should_fail: bool


class Specimen(Struct, frozen=True):
    """What `specimens` saw of one incident, with its fault and without."""

    source: Source
    runs: tuple[SpecimenRun, ...] = ()
    problems: tuple[str, ...] = ()
    skipped: str | None = None

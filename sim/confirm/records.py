"""What `slotsim confirm` gives back."""

from msgspec import Struct

from slotsim.backend.edits import Edit
from slotsim.backend.live.client.judge import Verdict
from slotsim.backend.live.client.wire import Data, Wire
from slotsim.backend.protocol import Info, Target
from slotsim.scenarios.reader import Source
from slotsim.sim.confirm.cases import Case
from slotsim.sim.gate.comparison import Side
from slotsim.sim.results import Finding


class Played(Struct, frozen=True, kw_only=True):
    """What a server did."""

    server: str
    """Which one it was, in words."""
    verdict: Verdict
    routes: tuple[str, ...]
    """The operator's routes that were used."""
    crash: str | None = None
    """The exception in its log, if we booted it."""


class Confirmation(Struct, frozen=True, kw_only=True):
    source: Source
    target: Target
    info: Info
    checkout: Side | None = None
    """None for a published release."""
    finding: Finding | None
    """What slotsim itself finds."""
    releases: tuple[str, ...]
    """Those that have it, if it is a known fault."""
    cures: tuple[Edit, ...]
    """The edits that end a known fault on this version, in whole lines of its files."""
    wire: type[Wire]
    case: Case
    played: Played | None = None
    """None where a report was only exported."""
    exported: tuple[str, ...] = ()

    @property
    def engine(self) -> str:
        """A checkout has its release's number, which must not take the blame for an edit."""
        if self.checkout is None:
            return self.info.engine
        commit = f" at commit {self.checkout.commit[:12]}" if self.checkout.commit else ""
        edits = ", with uncommitted edits" * self.checkout.edited
        return f"{self.info.engine} (a checkout{commit}{edits})"

    @property
    def attempt(self) -> Data:
        return self.case.attempts[self.played.verdict.attempt if self.played else 0]

    @property
    def is_confirmed(self) -> bool:
        return bool(self.played and self.played.verdict.symptom)

    @property
    def control(self) -> str | None:
        if self.played is None:
            return None
        return "fail" if self.played.verdict.control_symptom else "pass"

"""What a run gives back."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from slotsim.backend.probes import Gap, Statement
from slotsim.backend.protocol import Info
from slotsim.invariants.accesses import Race
from slotsim.invariants.holds import Census
from slotsim.invariants.step import Raised, Site, Step
from slotsim.scenarios.scenario import Expect, Kind, Station
from slotsim.sim.hunks.records import Guilty
from slotsim.sim.stalls.records import Wait


class Moment(Struct, frozen=True, gc=False):
    """A step as the runner's observers see it."""

    number: int
    time_ms: float
    step: Step
    census: Census | None
    """None if the engine crashed. It is good only until the next step."""
    ran: frozenset[Statement] = frozenset()
    """The probed statements that have run since the last step."""
    gaps: frozenset[Gap] = frozenset()
    server: str | None = None
    """Whose step and census it is, where there are several servers."""
    branches: frozenset[int] = frozenset()
    """In a run with coverage: the points that have been hit since the last step."""


class Handover(Struct, frozen=True):
    """One line of a slot's life."""

    slot_id: int
    step: int
    label: str
    """The step in words, such as `refuse b, exit=gate`."""
    before: str
    after: str
    site: str | None
    station: Station | None = None
    variant: tuple[str, ...] = ()
    parties: tuple[str, ...] = ()
    """Of the holders that `after` names."""


class Excerpt(Struct, frozen=True):
    """A few lines of an engine's source, as they were when it ran."""

    first_line: int
    lines: tuple[str, ...]


class Suspect(Struct, frozen=True, kw_only=True):
    """A place that may be at fault."""

    site: str
    """`file:line`."""
    function: str
    why: str
    responsible: bool = False
    """An experiment bears it out: with this place changed, the scenario got past its failure."""
    source: Excerpt | None = None

    @property
    def place(self) -> tuple[str, str]:
        """Its file and function."""
        return self.site.rpartition(":")[0], self.function


class Cause(NamedTuple):
    """What makes two findings the same. It has no line, so it outlives edits to the engine."""

    kind: str
    pool: str
    station: str
    function: str


class Finding(Struct, frozen=True, kw_only=True):
    kind: Kind
    pool: str | None = None
    ids: tuple[int, ...] = ()
    step: int = 0
    station: Station | None = None
    """None only where the engine's process hung or died, and took that knowledge with it."""
    requests: tuple[str, ...] = ()
    site: str | None = None
    """`file:line` where it was noticed: the raise, the allocator's caller, or the station."""
    function: str | None = None
    message: str
    injected: bool = False
    """An injected event came first, so clients alone may not be able to cause this."""
    label: str = ""
    note: str = ""
    life: tuple[Handover, ...] = ()
    frames: tuple[Site, ...] = ()
    count: int = 1
    """How often a sync happened at this station and line. `step` is the first time."""
    name: str | None = None
    """The listed fault that this is, if it has passed that fault's test."""
    about: str = ""
    """The list's sentence on that fault."""
    why: str = ""
    """With a base: what was seen there."""
    server: str | None = None
    """Where it was found, if there are several servers."""
    variant: tuple[str, ...] = ()
    """That of its step."""
    raised: Raised | None = None
    """The exception of a crash."""
    suspects: tuple[Suspect, ...] = ()
    """Likeliest first. A search gives them only to the findings that it reports as new."""
    why_no_suspects: str = ""
    """What went wrong in looking for them, if anything did."""
    guilty: Guilty | None = None
    """With a base: the hunks that bring it."""
    wait: Wait | None = None
    """Of a stall: which test refuses its request."""
    formerly: str | None = None
    """The name that `function` had before a rename."""
    race: Race | None = None
    """Of a race: its two accesses, and the wait that is missing."""

    @property
    def cause(self) -> Cause:
        return Cause(self.kind, self.pool or "", self.station or "", self.function or "")

    def matches(self, expect: Expect) -> bool:
        kinds = (expect.kind,) if isinstance(expect.kind, str) else expect.kind
        return (
            (not kinds or self.kind in kinds)
            and expect.pool in (None, self.pool)
            and expect.station in (None, self.station)
        )


class TraceLine(Struct, frozen=True, omit_defaults=True):
    step: int
    time_ms: float
    station: Station
    requests: tuple[str, ...]
    detail: str
    pools: dict[str, tuple[int, int, int]]
    """For each pool, how many ids are free, in the tree and live."""
    server: str | None = None


class Result(Struct, frozen=True, kw_only=True):
    findings: tuple[Finding, ...]
    steps: int
    seconds: float
    """Wall time, without start-up."""
    digest: str
    info: Info
    virtual_ms: float = 0.0
    outputs: dict[str, tuple[int, ...]] = {}
    """The tokens that each request was sent."""
    rejected: dict[str, str] = {}
    """The requests that were answered with an error, and why."""
    skipped: tuple[str, ...] = ()
    """The events that could not happen, and why."""
    reached: dict[str, int] = {}
    trace: tuple[TraceLine, ...] = ()
    inherited: tuple[Finding, ...] = ()
    """With a base: the findings that it has too. They are not among `findings`."""
    risks: tuple[Finding, ...] = ()
    """What the engine accepts by design. One ends the run, but does not fail it."""
    reached_last: tuple[str, ...] = ()
    """The situations of the last step."""
    served: int = 0
    """How many requests were answered to their length or their stop token."""
    progress: int = 0
    """Tokens sent plus requests ended: how far a run got, in terms that timing does not move."""
    ran: frozenset[Statement] = frozenset()
    """The probed statements that ran."""

    @property
    def verdict(self) -> Literal["pass", "fail"]:
        return "fail" if self.findings else "pass"

    @property
    def is_clean(self) -> bool:
        """No finding ended the run. A sync does not end one."""
        return all(finding.kind == "sync" for finding in self.findings)


def joined_digest(digests: Iterable[str]) -> str:
    """One digest for several runs, in their order."""
    return hashlib.blake2b("".join(digests).encode(), digest_size=8).hexdigest()


def label_of(step: Step | TraceLine) -> str:
    """A step in words, such as `refuse b, exit=gate`."""
    names = step.requests if len(step.requests) <= 6 else (*step.requests[:5], "...")
    label = " ".join((step.station, *names))
    return f"{label}, {step.detail}" if step.detail else label


def leading(findings: Sequence[Finding]) -> list[Finding]:
    """The findings that are causes of their own: each sync, and the gravest of the rest.

    What else broke in the failing step, such as a counter beside a leak, goes with that one.
    """
    syncs = [finding for finding in findings if finding.kind == "sync"]
    return [finding for finding in findings if finding.kind != "sync"][:1] + syncs

"""What a timeline keeps. It is plain data, so it pickles back from a worker and encodes as JSON."""

from typing import Generic, Literal, TypeVar

from msgspec import Struct

from slotsim.invariants.holds import Tier
from slotsim.scenarios.latencies import Lane

Run = TypeVar("Run")

Packed = bytes
"""A `tables.Table`, packed. Its first column is the step."""


class Holder(Struct, frozen=True):
    """Whoever has a slot after a step, which may be several at once."""

    kind: str
    """How it is drawn: as a party, `free`, `tree`, `locked` (the tree's, and not evictable),
    `shared`, `pinned` or `transfer`, or as one of the faults, `twice` and `lost`."""
    name: str
    label: str
    term: Literal["free", "tree", "live", "owned twice", "lost"]
    """Where it counts in the pool's sum."""
    members: tuple["Holder", ...] = ()


class Call(Struct, frozen=True):
    """A line of the engine that allocates or frees."""

    action: Literal["alloc", "free"]
    site: str


class PoolHistory(Struct, frozen=True):
    """Every slot begins free. Slots are counted from 0, which is `first_id`."""

    name: str
    size: int
    first_id: int
    tier: Tier
    changes: Packed
    """Step, first slot, slot count, and indices in `Timeline.holders` for before and after."""
    calls: Packed
    """Step, first slot, slot count, and an index in `Timeline.calls`."""


class StepLine(Struct, frozen=True):
    time_ms: float
    station: str
    label: str
    site: str
    injected: bool
    reached: tuple[str, ...]


class RequestLine(Struct):
    name: str
    prompt_tokens: int
    generate: int
    options: str = ""
    """As its event has them, such as `n = 2`."""
    end: str | None = None
    end_step: int | None = None


class Node(Struct, frozen=True):
    name: str
    parent: str | None
    token_count: int
    tokens: str
    """The first few, as a prompt is written."""


class NodeLock(Struct, frozen=True):
    pool: str
    node: str
    count: int


class Loan(Struct, frozen=True):
    """The slots that a holder uses and the tree owns."""

    pool: str
    label: str
    slot_count: int


class Span(Struct):
    """Something that was so after each of these steps."""

    fact: Node | NodeLock | Loan
    first: int
    last: int


class Track(Struct, frozen=True):
    """A row of bars. They never overlap, since one stream runs them."""

    server: str | None
    lane: Lane
    stream: str
    title: str
    """Its lane, or for the store and the wire, what kind of call these are."""


class Touched(Struct, frozen=True):
    """A run of slots that a write between servers reads or fills."""

    pool: str
    first_id: int
    count: int


class Bar(Struct):
    """An operation. `launch`, `start` and `end` are places among the steps, as `bars.py` says."""

    track: int
    number: int
    """Which of its stream's operations it is."""
    words: tuple[str, ...]
    step: int
    """The step that launched it, or the next after a thread did."""
    launch: float
    start: float | None = None
    end: float | None = None
    """Each is None if the run was over first."""
    times_ms: tuple[float, float] | None = None
    requests: tuple[str, ...] = ()
    touched: tuple[Touched, ...] = ()


class Timeline(Struct, frozen=True, kw_only=True):
    first_step: int
    """Above 1 where a very long run's beginning had to be dropped."""
    servers: list[str]
    """Prefill before decode. A lone server has no name."""
    steps: list[StepLine]
    holders: list[Holder]
    calls: list[Call]
    pools: list[PoolHistory]
    requests: list[RequestLine]
    progress: Packed
    """Step, an index in `requests`, tokens sent so far, and 1 if the step was for that request."""
    nodes: list[Span]
    locks: list[Span]
    loans: list[Span]
    tracks: list[Track]
    bars: list[Bar]


class Recorded(Struct, Generic[Run], frozen=True):
    """A run or a discovery, with its timeline or else the reason why it has none."""

    run: Run
    timeline: Timeline | None = None
    why_no_timeline: str = ""


def on_server(server: str | None, name: str) -> str:
    """What a timeline calls a pool or a node."""
    return name if server is None else f"{server} {name}"

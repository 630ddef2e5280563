"""Requests and sessions, the slots that they hold, and the queues that they wait and run in."""

import bisect
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from slotsim.backend.builtin.journal import Journal
from slotsim.backend.builtin.memory import Slots
from slotsim.backend.builtin.tree import PrefixLock
from slotsim.invariants.step import Excuse, Output
from slotsim.scenarios.events import Submit

End = Literal["length", "stop", "abort", "rejected"]


@dataclass(eq=False, slots=True)
class Entry:
    """One side of a ping-pong buffer, where forwards keep checkpoints."""

    slot: Slots
    filled: bool = True
    """False where `slot` is the -1 sentinel. The host cannot read the id to find out."""
    depth: int = 0
    """Of the checkpoint that the last forward launched for this slot puts there. 0 is none."""


@dataclass(eq=False, slots=True)
class Holding:
    """All that one request holds. A session's turn uses its session's.

    pages:   | borrowed from the tree, and locked | its own ...                      |
             0                             lock.node.depth      settled     length
    """

    row: Slots
    lock: PrefixLock
    pages: Slots
    session: "Session | None"
    salt: str | None
    length: int = 0
    """Tokens whose forward has been launched."""
    settled: int = 0
    """Tokens whose results the host has seen, and kept. Only these may be donated."""
    first_window: int = 0
    """Its own pages have `swa` pages from this index on."""
    state: Slots | None = None
    """The active Mamba slot."""
    ping_pong: list[Entry] = field(default_factory=list)
    copy_source: Slots | None = None
    """The tree's state that the next forward copies. It is borrowed, under `lock`."""
    needs_clear: bool = False
    decoding: bool = False
    """The prefill is over, and so are the donations that follow its chunks."""


@dataclass(eq=False, slots=True)
class Session:
    """A streaming session keeps a holding between its turns. A plain one keeps only the history."""

    name: str
    streaming: bool
    timeout_ms: float | None
    active_ms: float
    """When it was opened, or its last turn arrived."""
    history: tuple[int, ...] = ()
    """The prompts and outputs of its finished turns."""
    holding: Holding | None = None
    turn: "Request | None" = None
    closing: bool = False


@dataclass(eq=False, slots=True)
class Request:
    id: str
    submit: Submit
    """The event that it came from, as do the other samples of that."""
    tokens: list[int]
    """The prompt, then the outputs so far."""
    prompt_length: int
    final_length: int
    stop: tuple[int, ...]
    rank: tuple[int, int]
    """Minus its priority, then its place among arrivals. The least goes first."""
    session: Session | None = None
    plain_session: Session | None = None
    queued_ms: float = 0
    admitted_ms: float | None = None
    cached_tokens: int = 0
    """Both are of its first admission."""
    held: Holding | None = None
    decode_count: int = 0
    end: End | None = None

    @property
    def holding(self) -> Holding:
        assert self.held is not None, f"request {self.id} holds nothing"
        return self.held

    @property
    def started(self) -> bool:
        """Its client has been sent a token."""
        return len(self.tokens) > self.prompt_length


def by_rank(request: Request) -> tuple[int, int]:
    return request.rank


class Rejection(NamedTuple):
    reason: str
    excuse: Excuse

    def of(self, request: Request) -> Output:
        return Output(request.id, end="rejected", reason=self.reason, excuses=(self.excuse,))


class Queues:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.waiting: list[Request] = []
        self.running: list[Request] = []
        self.chunked: Request | None = None
        """The running request that has chunks of its prompt still to launch."""
        self.sessions: dict[str, Session] = {}

    def enqueue(self, request: Request) -> None:
        request.queued_ms = self.journal.now_ms
        bisect.insort(self.waiting, request, key=by_rank)

    def sent_as(self, name: str) -> list[Request]:
        """The request that an event names, or its samples."""
        return [each for each in (*self.running, *self.waiting) if each.submit.id == name]

    def remove(self, request: Request) -> None:
        """From here on the request holds nothing: what it has not passed on or freed is lost."""
        (self.running if request in self.running else self.waiting).remove(request)
        request.held = None
        if request is self.chunked:
            self.chunked = None

    def answer(self, request: Request, end: End, rejection: Rejection | None = None) -> None:
        self.remove(request)
        if request.session is not None:
            request.session.turn = None
        self.journal.outputs.append(
            rejection.of(request) if rejection else Output(request.id, end=end)
        )
        self.journal.reach("rejection", end == "rejected")

    def resting_sessions(self) -> list[Holding]:
        """What sessions hold while no turn of theirs is running."""
        return [
            session.holding
            for session in self.sessions.values()
            if session.holding is not None and (session.turn is None or session.turn.held is None)
        ]

"""Hold each access against the earlier ones that are not ordered before it.

Whether an earlier operation happens to be complete does not matter, so one run stands for all
latencies. It is forgotten once the loops whose slots it touches know that it is complete.
"""

from __future__ import annotations

import itertools
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal, get_args

from slotsim.backend.sites import is_library, site_at
from slotsim.invariants.accesses import Access, Side, Space
from slotsim.invariants.race import describe_race, lanes_of, shared_ids
from slotsim.invariants.step import Site
from slotsim.invariants.violation import Violation
from slotsim.scenarios.latencies import Lane

if TYPE_CHECKING:
    from slotsim.backend.operations.order import Actor, Clock, Series
    from slotsim.backend.operations.streams import Stream

Stack = list[Any]
"""Code and the offset of its current instruction by turns, innermost first."""
Action = Literal["read", "write"]

_FRAMES_KEPT, _FRAMES_SHOWN = 16, 4
_MOST_REMEMBERED = 4096
"""For each stream. Only work whose end no loop ever hears of piles up."""
_OURS = Path(__file__).resolve().parents[2]
_DOERS: dict[Lane, str] = {
    "forward": "a forward",
    "load": "a load-back",
    "write": "a copy to the host",
    "store": "a store call",
    "wire": "a network write",
}


def stack_here() -> Stack:
    """Cheap enough for every access: lines are worked out only for a report."""
    frame: FrameType | None = sys._getframe(2)
    stack: Stack = []
    for _ in range(_FRAMES_KEPT):
        if frame is None:
            break
        stack += frame.f_code, frame.f_lasti
        frame = frame.f_back
    return stack


def _is_a_backends(filename: str) -> bool:
    return Path(filename).resolve().is_relative_to(_OURS) or not is_library(filename)


def _is_machinery(filename: str) -> bool:
    folders = ("backend/operations", "backend/sync", "sim", "slotsim")
    return any(Path(filename).resolve().is_relative_to(_OURS / each) for each in folders)


class Work:
    """An operation or a touch, as the check sees it."""

    def __init__(
        self,
        actor: Actor,
        stream: Stream | None,
        series: Series,
        clock: Clock,
        lane: Lane | None,
        reads: Iterable[Access],
        writes: Iterable[Access],
    ) -> None:
        self.actor, self.stream, self.series, self.clock = actor, stream, series, clock
        self.number = clock[series]
        self.lane = lane
        self.stack = stack_here()
        self.step = 0
        self._reads, self._writes = reads, writes

    @property
    def reads(self) -> tuple[Access, ...]:
        self._reads = reads = tuple(self._reads)
        return reads

    @property
    def writes(self) -> tuple[Access, ...]:
        self._writes = writes = tuple(self._writes)
        return writes

    def is_before(self, clock: Clock) -> bool:
        return clock.get(self.series, 0) >= self.number

    def is_known_to(self, loop: Actor) -> bool:
        return self.is_before(loop.seen) or self.is_before(loop.implied)


class Races:
    def __init__(self) -> None:
        self.spaces: dict[str, Space] = {}
        """By the name that accesses give. One that is left out is a pool of the census."""
        self.spaces_of: dict[str | None, dict[str, Space]] = {}
        """Takes its place for a server whose pools are laid out otherwise."""
        self.is_engine_file: Callable[[str], bool] = _is_a_backends
        """Which frames a report shows."""
        self.misses_implicit_waits = False
        """The engine's tensor calls may wait for a real device, which only `--check sync` sees."""
        self.counted: Collection[Lane] = ()
        self._loops: dict[str | None, Actor] = {}
        self._only_loop: Actor | None = None
        self._recent: dict[Series, deque[Work]] = {}
        self._found: list[tuple[str | None, Violation]] = []
        """With the server whose slots it is about."""
        self._step = 1

    def start(self, races: bool | Sequence[Lane], loops: Sequence[Actor]) -> None:
        """What a backend does while it is being built is not checked."""
        self.counted = get_args(Lane) if races is True else races or ()
        self._loops = {loop.server: loop for loop in loops}
        self._only_loop = loops[0] if len(loops) == 1 else None

    def space_of(self, access: Access, server: str | None = None) -> Space:
        return self.spaces_of.get(access.server or server, self.spaces).get(
            access.pool, Space(access.pool)
        )

    def take(self, server: str | None = None) -> list[Violation]:
        """Call once for each step. It gives the first race, if that is on this server's slots."""
        self._step += 1
        if not self._found or self._found[0][0] not in (None, server):
            return []
        return [self._found.pop()[1]]

    def see(self, work: Work) -> None:
        if not self.counted or self._found:
            return
        work.step = self._step
        for earlier in self._unordered(work.clock):
            if not lanes_of(earlier.lane, work.lane).isdisjoint(self.counted):
                self._found = list(itertools.islice(self._races(earlier, work), 1))
                if self._found:
                    return
        if (recent := self._recent.get(work.series)) is None:
            recent = self._recent[work.series] = deque(maxlen=_MOST_REMEMBERED)
        while recent and self._is_known(recent[0]):
            recent.popleft()
        recent.append(work)

    def exposed(self, clock: Clock) -> set[str]:
        """The pools and tables in which an access at this point could race."""
        works = self._unordered(clock)
        return {access.pool for work in works for access in work.reads + work.writes}

    def _unordered(self, clock: Clock) -> list[Work]:
        """What a point in the order is not behind, newest first for each stream."""
        found = []
        for series, recent in self._recent.items():
            count = clock.get(series, 0)
            if recent and recent[-1].number > count:
                for work in reversed(recent):
                    is_known = self._is_known(work)
                    # One loop learns of a stream's work in order.
                    if work.number <= count or (is_known and self._only_loop):
                        break
                    if not is_known:
                        found.append(work)
        return found

    def _is_known(self, work: Work) -> bool:
        if self._only_loop is not None:
            return work.is_known_to(self._only_loop)
        servers = {self._owner(work, each) for each in (*work.reads, *work.writes)}
        return all(work.is_known_to(self._loops[name]) for name in servers & self._loops.keys())

    def _owner(self, work: Work, access: Access) -> str | None:
        return (access.server or work.actor.server) if len(self._loops) > 1 else None

    def _races(self, earlier: Work, later: Work) -> Iterator[tuple[str | None, Violation]]:
        pairs: tuple[tuple[Action, Sequence[Access], Action, Sequence[Access]], ...] = (
            ("write", earlier.writes, "write", later.writes),
            ("write", earlier.writes, "read", later.reads),
            ("read", earlier.reads, "write", later.writes),
        )
        for first_action, firsts, second_action, seconds in pairs:
            for first, second in itertools.product(firsts, seconds):
                if (
                    first.pool == second.pool
                    and not first.may_change
                    and (owner := self._owner(earlier, first)) == self._owner(later, second)
                    and len(shared := shared_ids(first, second))
                ):
                    waits = later.stream.last_waits if later.stream else {}
                    race = describe_race(
                        self.space_of(first, owner),
                        shared,
                        self._side(earlier, first_action),
                        self._side(later, second_action),
                        next(self._sites(waits.get(earlier.stream, [])), None),
                        misses_implicit_waits=self.misses_implicit_waits,
                    )
                    yield owner, race

    def _side(self, work: Work, action: Action) -> Side:
        host = "the scheduler" if work.actor in self._loops.values() else "a thread"
        return Side(
            action=action,
            lane=work.lane,
            by=_DOERS[work.lane] if work.lane else host,
            stream=work.stream.name if work.stream else None,
            number=work.number if work.series is work.stream else None,
            step=work.step,
            frames=tuple(itertools.islice(self._sites(work.stack), _FRAMES_SHOWN)),
        )

    def _sites(self, stack: Stack) -> Iterator[Site]:
        for code, offset in zip(stack[::2], stack[1::2], strict=True):
            if self.is_engine_file(code.co_filename) and not _is_machinery(code.co_filename):
                lines = (line for start, end, line in code.co_lines() if start <= offset < end)
                yield site_at(code, next(lines, None) or code.co_firstlineno)

"""The built-in engine as a backend: step its loop, and tell its crashes from our own errors."""

import traceback
from collections.abc import Iterable
from typing import cast, get_args

from msgspec.structs import replace

from slotsim.backend.builtin.cache import Cache
from slotsim.backend.builtin.census import take_census
from slotsim.backend.builtin.config import Settings
from slotsim.backend.builtin.copies import DeviceStream
from slotsim.backend.builtin.host_census import with_host
from slotsim.backend.builtin.journal import Journal
from slotsim.backend.builtin.memory import Memory
from slotsim.backend.builtin.parts import Parts
from slotsim.backend.builtin.request import Request, Session
from slotsim.backend.builtin.scheduler import Scheduler
from slotsim.backend.builtin.touched import TouchedNodes
from slotsim.backend.builtin.tree import Node
from slotsim.backend.operations import Lanes
from slotsim.backend.protocol import Await, Info, Skipped, Turn
from slotsim.backend.sites import site_at
from slotsim.errors import SlotsimError
from slotsim.invariants.holds import Census, Part, Scope
from slotsim.invariants.step import Crash, Move, Step
from slotsim.scenarios.events import Message, on_device
from slotsim.scenarios.scenario import Station

_STATIONS: dict[str, Station] = {
    **{station: station for station in get_args(Station)},
    "arrive": "admit",
    "run_pass": "admit",
    "take_results": "decode",
    "evict_session": "evict",
}
"""The station that is at work while a function of this name is."""


class BuiltIn:
    def __init__(
        self, info: Info, settings: Settings, memory: Memory, parts: Parts, *, record: bool
    ) -> None:
        self.info = info
        self.memory = memory
        self.lanes = Lanes(settings.sim.latency_ms)
        self.journal = Journal(record=record)
        stream = DeviceStream(self.lanes, "forward", memory)
        self.cache = parts[Cache](settings, memory, self.journal, parts, stream)
        self.scheduler = parts[Scheduler](self.cache, parts, stream)
        self._loop = self.scheduler.loop()
        self._trees = [tier.tree for tier in (self.cache, self.cache.host) if tier is not None]
        self._touched = [TouchedNodes(tree) for tree in self._trees]

    def send(self, message: Message) -> None:
        self.scheduler.inbox.append(message)

    def step(self, now_ms: float) -> Step | Turn | Await | Skipped:
        self.journal.now_ms = now_ms
        try:
            signal = next(self._loop)
        except SlotsimError:
            raise
        except MemoryError:
            raise SlotsimError("this machine has too little memory for the scenario.") from None
        except Exception as error:
            signal = _crashed(error)
        if self.journal.moves and isinstance(signal, Step):
            moves = [
                Move(pool, action, self.memory.read(slots), site)
                for pool, action, slots, site in self.journal.moves
                if len(slots)
            ]
            self.journal.moves.clear()
            return replace(signal, moves=tuple(moves))
        return signal

    def census(self) -> Census:
        queues = self.scheduler.queues
        nodes = [tree.nodes() for tree in self._trees]
        return self._read(nodes, queues.running + queues.waiting, queues.sessions.values())

    def census_of(self, scope: Scope) -> Census:
        """Of those that wait, only the first can be in the middle of its admission."""
        queues = self.scheduler.queues
        requests = queues.running + queues.waiting[:1]
        turns = {each.session.name for each in requests if each.session}
        names = sorted(turns | scope.names_of("session"))
        sessions = [queues.sessions[name] for name in names if name in queues.sessions]
        holdings = [each.held for each in requests] + [each.holding for each in sessions]
        locks = [each.lock for each in holdings if each is not None]
        for copy in self.cache.copies.in_flight:
            locks += copy.device.lock, copy.host.lock
        nodes = [each.nodes(scope, [lock.node for lock in locks]) for each in self._touched]
        census = self._read(nodes, requests, sessions)
        at_work = [*(f"request {each.id}" for each in requests), *(f"session {n}" for n in turns)]
        return replace(census, part=Part([each.name for each in census.prefixes], at_work))

    def _read(
        self, nodes: list[list[Node]], requests: list[Request], sessions: Iterable[Session]
    ) -> Census:
        """`nodes` are those of each tier."""
        census = self.memory.to_host(take_census(self.cache, nodes[0], requests, sessions))
        return census if self.cache.host is None else with_host(census, self.cache.host, nodes[1])

    def stored(self, pool: str, slot_id: int) -> list[int]:
        """The hashes in one slot. Blame watches them for the last write."""
        kind = on_device(pool)
        memory = self.memory if kind == pool else self.memory.host
        hashes: list[int] = memory.stored(kind, memory.slots_of([slot_id]))[1].tolist()
        return hashes

    def close(self) -> None:
        self._loop.close()


def _crashed(error: Exception) -> Step:
    """The step of the innermost station on the stack."""
    step, sites = Step("idle"), []
    for frame, line in traceback.walk_tb(error.__traceback__):
        site = site_at(frame.f_code, line)
        if not site.file.startswith("backend/builtin/") or site.file.endswith("/adapter.py"):
            continue
        sites.append(site)
        if site.function in _STATIONS:
            served = frame.f_locals.get("requests") or [frame.f_locals.get("request")]
            names = [r.id for r in cast("list[object]", served) if isinstance(r, Request)]
            step = Step(_STATIONS[site.function], tuple(names), site=site)
    return replace(step, crash=Crash.of(error, sites))

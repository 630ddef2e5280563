"""The runner's side of each server's loop: its mail, its pauses and its waits."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import cast

import simpy

from slotsim.backend.operations import Lanes, Operation, Stream
from slotsim.backend.operations.order import Actor
from slotsim.backend.protocol import Await, Backend, Deployment, Server, Skipped, Turn
from slotsim.errors import SlotsimError
from slotsim.invariants.step import Step
from slotsim.scenarios.events import Message
from slotsim.scenarios.limits import MAX_EVENTS
from slotsim.sim.clients import InOrder, Process

TURN_MS = 1.0

Signal = Step | Turn | Await | Skipped


class Loop:
    def __init__(self, name: str | None, server: Server, lanes: Lanes) -> None:
        self.name = name
        """None where it is the only server."""
        self.server = server
        self.actor = Actor(name, lanes.pause)
        self.inbox: list[Message] = []
        self.idle_turns = 0
        self.turn_signals = 0
        self.is_awaiting = False
        self.stream = Stream(lanes, "forward")
        """For the forwards that its steps launch by giving only a size."""
        self._forwards: deque[Operation] = deque()
        self._env = lanes.env
        self._alarm: simpy.Event | None = None

    def step(self, now_ms: float) -> Signal:
        return self.server.step(now_ms)

    def launch_forward(self, token_count: int) -> None:
        self._forwards.append(self.stream.launch("forward", token_count=token_count))

    def oldest_forward(self) -> Operation:
        if not self._forwards:
            raise SlotsimError("the backend awaited a forward that it never launched.")
        return self._forwards.popleft()

    def rest(self, duration_ms: float, *, may_sleep: bool) -> Process:
        """Let the clock move and the others act. An idle engine sleeps until one of them does."""
        if self.idle_turns > 2 and may_sleep:
            self._alarm = self._env.event()
            yield self._alarm | self._env.timeout(TURN_MS * 2 ** min(self.idle_turns - 2, 30))
            self._alarm = None
        yield InOrder(self._env, MAX_EVENTS, duration_ms)

    def wake(self) -> None:
        self.idle_turns = 0
        if self._alarm is not None and not self._alarm.triggered:
            self._alarm.succeed()


Advance = Callable[[Loop, float], Signal]
Route = Callable[[Message], Sequence[Loop]]


def loops_of(backend: Backend | Deployment, lanes: Lanes) -> tuple[list[Loop], Route]:
    """A loop for each server, and which of them get a message."""
    if hasattr(backend, "step") or not hasattr(backend, "servers"):
        alone = [Loop(None, cast("Backend", backend), lanes)]
        return alone, lambda _: alone
    servers = backend.servers
    if not servers:
        raise SlotsimError("the backend has no server, so nothing would be checked.")
    loops = {
        name: Loop(name if len(servers) > 1 else None, server, lanes)
        for name, server in servers.items()
    }

    def route(message: Message) -> list[Loop]:
        names = backend.route(message)
        if not isinstance(names, list | tuple) or not loops.keys() >= set(names):
            raise SlotsimError(
                f"the backend's route() gave {names!r:.80}, not a list of its servers' names."
            )
        return [loops[name] for name in names]

    return list(loops.values()), route

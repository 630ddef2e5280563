"""Decide when a run is over: it has drained, or nothing is going to move."""

from collections.abc import Callable, Sequence

import simpy

from slotsim.backend.operations import Lanes, Operation, Waitable
from slotsim.invariants.step import Step
from slotsim.invariants.violation import Violation
from slotsim.scenarios.events import Event, Message, Submit
from slotsim.sim.clients import Clients, Process
from slotsim.sim.judge import Judge
from slotsim.sim.loops import TURN_MS, Loop

PATIENCE_TURNS = 16
"""Turns without an operation or an answer, after which nothing is going to move.

The pause between idle turns doubles, so these span a virtual minute, past the engine's timers.
An engine with a longer one gives it as `longest_timer_ms`, and gets more turns.
"""

OPERATIONS_PER_TOKEN = 16
"""An engine may copy each layer of each page by itself, so it is allowed many more of these."""


class Progress:
    def __init__(
        self,
        lanes: Lanes,
        loops: Sequence[Loop],
        judge: Judge,
        events: Sequence[Event],
        backend: object,
    ) -> None:
        self.clients = Clients(lanes.env, events, self._see_action)
        self.over = lanes.env.event()
        self._lanes = lanes
        self._loops = loops
        self._judge = judge
        self._server_of = getattr(backend, "server_of", lambda _: None)
        self._lingering: Callable[[], Sequence[str]] = getattr(backend, "lingering", tuple)
        self._backend = backend
        self._resting: set[Loop] = set()
        """Those whose last step was idle, with nothing done anywhere since."""
        self._servers: dict[str, str | None] = {}
        """Where each request was last sent or served."""
        self._stir_count = 0
        self._unanswered_tokens = self._unanswered_operations = 0
        """Since the last answer. Far more than the tokens that were ever sent means a livelock."""
        self._work_limit = 1000
        lanes.on_launch.append(self._see_launch)
        lanes.on_complete = self._see_completion

    def end(self) -> None:
        if not self.over.triggered:
            self.over.succeed()

    def see_message(self, message: Message, receivers: Sequence[Loop]) -> None:
        self._resting.clear()
        self._work_limit += 4
        if isinstance(message, Submit):
            self._work_limit += 4 * message.token_count
            self._servers[message.id] = receivers[0].name if receivers else None

    def see_step(self, loop: Loop, step: Step) -> None:
        self.clients.see_step(step)
        if loop.name is not None:
            self._servers |= dict.fromkeys(step.requests, loop.name)
        if any(output.tokens or output.end for output in step.outputs):
            self._see_action([loop])
        self.see_signal(loop)
        if step.station != "idle":
            self._resting.clear()
            return
        self._resting.add(loop)
        if self._is_drained():
            self.end()

    def see_signal(self, loop: Loop) -> None:
        loop.turn_signals += 1
        if loop.turn_signals > self._work_limit:
            self._stall(loop.name, "one turn of the engine's loop never ends")

    def see_turn(self, loop: Loop) -> None:
        """Only a drain can stall: before it, clients may be to blame."""
        clients = self.clients
        clients.see_turn(is_round=loop is self._loops[0])
        loop.turn_signals = 0
        loop.idle_turns += 1
        if self._unanswered_tokens > self._work_limit:
            self._stall(loop.name, "the engine computes the same tokens again and again")
        elif loop.idle_turns <= PATIENCE_TURNS or self._may_yet_move():
            return
        elif not clients.draining:
            clients.give_up()
        elif clients.unfinished:
            request = next(iter(clients.unfinished))
            server = self._server_of(request) or self._servers.get(request)
            self._stall(server, "the engine has nothing else to do")
        elif lingering := self._lingering():
            reason = "its client has an answer, but one server still has it"
            self._stall(self._server_of(lingering[0]), reason, lingering)
        else:
            self._judge.report_leftovers()
            self.end()

    def wait(self, loop: Loop, awaited: Waitable) -> Process:
        """To wait for a thread, a flag or a queue is a stall once nothing moves for a minute."""
        ended: simpy.Event = self._lanes.when(awaited)
        if awaited.is_certain:
            yield ended
        while not ended.triggered:
            stir_count = self._stir_count
            yield ended | self._lanes.env.timeout(TURN_MS * 2**PATIENCE_TURNS)
            moved = stir_count != self._stir_count or self.clients.timers or self._lanes.is_busy
            if not (moved or ended.triggered):
                self._stall(loop.name, "the engine's loop waits for something that never comes")

    def _may_yet_move(self) -> bool:
        timer_turns = int(getattr(self._backend, "longest_timer_ms", 0) / TURN_MS).bit_length() + 1
        turns = max(PATIENCE_TURNS, timer_turns)
        patient = any(loop.idle_turns <= turns or loop.inbox for loop in self._loops)
        return patient or bool(self.clients.timers) or self._lanes.is_busy

    def _is_drained(self) -> bool:
        clients = self.clients
        return (
            clients.draining
            and not (clients.unfinished or clients.outbox or self._lanes.is_busy)
            and all(loop in self._resting and not loop.inbox for loop in self._loops)
            and not self._judge.has_leftovers()
        )

    def _see_action(self, loops: Sequence[Loop] = ()) -> None:
        """A client has acted, or been answered by these."""
        self._unanswered_tokens = self._unanswered_operations = 0
        self._stir(loops or self._loops)

    def _see_launch(self, operation: Operation) -> None:
        self._stir(self._concerned_by(operation))
        if operation.lane == "forward" and operation.token_count:
            self._unanswered_tokens += operation.token_count
            return
        self._unanswered_operations += not self.clients.timers
        if self._unanswered_operations <= OPERATIONS_PER_TOKEN * self._work_limit:
            return
        if self.clients.draining:
            self._stall(operation.server, "the engine launches operations without end")
        else:
            self.clients.give_up()

    def _see_completion(self, operation: Operation) -> None:
        """Wake the loops that may be asking after it. None can ask after a step's own forward."""
        self._stir_count += 1
        self._resting.clear()
        for loop in self._concerned_by(operation):
            if not loop.is_awaiting and operation.stream is not loop.stream:
                loop.wake()

    def _concerned_by(self, operation: Operation) -> Sequence[Loop]:
        """Only the wire reaches another server, which can sleep through all else."""
        own = [loop for loop in self._loops if loop.name == operation.server]
        return own if own and operation.lane != "wire" else self._loops

    def _stir(self, loops: Sequence[Loop]) -> None:
        self._stir_count += 1
        for loop in loops:
            loop.wake()

    def _stall(self, server: str | None, reason: str, lingering: Sequence[str] = ()) -> None:
        if not self._judge.findings:
            requests = tuple(self.clients.unfinished or lingering)
            subject = f"request {requests[0]} never finishes" if requests else "the run never ends"
            stall = Violation("stall", None, (), f"{subject}: {reason}", "", requests)
            self._judge.report([stall], server)
        self.end()

"""The one runner: clients, the engine's loop and the device, as processes on a virtual clock."""

import itertools
import time
from collections import deque
from collections.abc import Sequence

import simpy

from slotsim.backend import probes
from slotsim.backend.protocol import Await, Backend, Engine, Skipped, Turn
from slotsim.errors import SlotsimError
from slotsim.invariants.step import Step
from slotsim.invariants.violation import Violation
from slotsim.scenarios.events import Submit
from slotsim.scenarios.limits import MAX_EVENTS
from slotsim.scenarios.prompts import prompt_length
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.clients import Clients, InOrder, Process
from slotsim.sim.judge import Judge, Observer
from slotsim.sim.results import Result

TURN_MS = 1.0
FORWARD_MS = 4.0
TOKEN_MS = 1 / 16
"""A power of two, so that every virtual time is exact in binary on any machine."""

PATIENCE_TURNS = 16
"""Turns without a forward or an answer, after which nothing is going to move.

The pause between idle turns doubles, so these span a virtual minute, past the engine's timers.
"""


def execute(
    scenario: Scenario, engine: Engine, *, record: bool = False, observers: Sequence[Observer] = ()
) -> Result:
    """Run a scenario in this process until it has drained or a step breaks something."""
    backend = engine.build(scenario, record=record)
    try:
        return _Run(scenario, backend, observers).result()
    finally:
        backend.close()
        probes.take()  # What ran after the last check was not tested, and is not the next run's.
        probes.take_gaps()


class _Run:
    def __init__(self, scenario: Scenario, backend: Backend, observers: Sequence[Observer]) -> None:
        self._backend = backend
        self._env = simpy.Environment()
        self._judge = Judge(backend, observers)
        self._clients = Clients(self._env, scenario.events, self._wake)
        self._forwards: deque[simpy.Event] = deque()
        given = scenario.sim.latency_ms.forward
        self._latencies = itertools.cycle(given if isinstance(given, tuple) else (given,))
        self._alarm: simpy.Event | None = None
        self._idle_turns = 0
        self._turn_steps = 0
        self._unanswered_tokens = 0
        """Forwarded since the last answer. Far more than were ever sent means a livelock."""
        self._work_limit = 1000

    def result(self) -> Result:
        started = time.perf_counter()
        self._env.run(self._env.process(self._loop()))
        judge = self._judge
        return Result(
            findings=(*judge.findings, *judge.syncs()),
            steps=judge.step_count,
            seconds=time.perf_counter() - started,
            digest=judge.digest(),
            info=self._backend.info,
            virtual_ms=self._env.now,
            outputs={request: tuple(tokens) for request, tokens in judge.outputs.items()},
            rejected=judge.rejected,
            skipped=tuple(self._clients.skipped),
            reached=dict(judge.reached),
            reached_last=judge.reached_last,
            served=judge.served,
            progress=judge.progress,
            ran=frozenset(judge.ran),
        )

    def _loop(self) -> Process:
        """The engine's process."""
        started = False
        while not self._judge.findings:
            signal = self._backend.step(self._env.now)
            if isinstance(signal, Step):
                self._take(signal)
                if signal.station == "idle" and self._is_drained():
                    return
            elif isinstance(signal, Turn):
                if started and not self._end_turn():
                    return
                yield from self._rest(TURN_MS if started else 0)
                started = True
                self._deliver()
            elif isinstance(signal, Await):
                if not self._forwards:
                    raise SlotsimError("the backend awaited a forward that it never launched.")
                yield self._forwards.popleft()
            elif isinstance(signal, Skipped):
                self._clients.skip(signal.message, signal.reason)
            else:
                raise SlotsimError(f"the backend's step() gave {signal!r}, which is not a step.")

    def _forward(self, token_count: int, previous: simpy.Event | None) -> Process:
        """The device's process for one forward. It runs them in the order of their launch."""
        given = next(self._latencies)
        if previous is not None:
            yield previous
        yield self._env.timeout(FORWARD_MS + token_count * TOKEN_MS if given is None else given)

    def _take(self, step: Step) -> None:
        self._judge.see(step, self._env.now)
        self._clients.see_step(step)
        if step.forward_tokens:
            previous = self._forwards[-1] if self._forwards else None
            self._forwards.append(self._env.process(self._forward(step.forward_tokens, previous)))
            self._unanswered_tokens += step.forward_tokens
            self._idle_turns = 0
        if any(output.tokens or output.end for output in step.outputs):
            self._unanswered_tokens = self._idle_turns = 0
        self._turn_steps += 1
        if self._turn_steps > self._work_limit and not self._judge.findings:
            self._stall("one turn of the engine's loop never ends")

    def _is_drained(self) -> bool:
        clients = self._clients
        done = clients.draining and not clients.unfinished and not clients.outbox
        return done and not self._judge.leftovers()

    def _end_turn(self) -> bool:
        """Whether the run goes on. Only a drain can stall: before it, clients may be to blame."""
        clients = self._clients
        clients.see_turn()
        self._turn_steps = 0
        self._idle_turns += 1
        if self._unanswered_tokens > self._work_limit:
            self._stall("the engine computes the same tokens again and again")
            return False
        if self._idle_turns <= PATIENCE_TURNS or clients.timers:
            return True
        if not clients.draining:
            clients.give_up()
            return True
        if clients.unfinished:
            self._stall("the engine has nothing else to do")
        else:
            self._judge.report(self._judge.leftovers())
        return False

    def _stall(self, reason: str) -> None:
        requests = tuple(self._clients.unfinished)
        subject = f"request {requests[0]} never finishes" if requests else "the run never ends"
        self._judge.report([Violation("stall", None, (), f"{subject}: {reason}", "", requests)])

    def _rest(self, duration_ms: float) -> Process:
        """Let the clock move and the clients act. An idle engine sleeps until one of them does."""
        if self._idle_turns > 2 and not self._clients.counting_rounds:
            self._alarm = self._env.event()
            yield self._alarm | self._env.timeout(TURN_MS * 2 ** min(self._idle_turns - 2, 30))
            self._alarm = None
        yield InOrder(self._env, MAX_EVENTS, duration_ms)

    def _wake(self) -> None:
        self._idle_turns = self._unanswered_tokens = 0
        if self._alarm is not None and not self._alarm.triggered:
            self._alarm.succeed()

    def _deliver(self) -> None:
        for message in self._clients.collect():
            if isinstance(message, Submit):
                self._judge.checker.expect(message)
                self._work_limit += 4 * (prompt_length(message.prompt) + message.generate)
            self._work_limit += 4
            self._backend.send(message)

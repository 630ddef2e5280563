"""The one runner: clients, each server's loop and its operations, on one virtual clock."""

import time
from collections.abc import Callable, Sequence

from slotsim.backend import probes
from slotsim.backend.operations import Lanes, Operation, Waitable
from slotsim.backend.protocol import Await, Backend, Deployment, Engine, Skipped, Turn
from slotsim.errors import SlotsimError
from slotsim.invariants.step import Crash, Step
from slotsim.scenarios.scenario import Scenario
from slotsim.sim import cores
from slotsim.sim.clients import Process
from slotsim.sim.judge import Judge, Observer
from slotsim.sim.limits import most_steps
from slotsim.sim.loops import TURN_MS, Advance, Loop, loops_of
from slotsim.sim.progress import Progress
from slotsim.sim.results import Result
from slotsim.sim.unlogged import unlogged
from slotsim.sim.workers.pulse import heartbeat

NO_CALL = "no such call came after it"
"""Why a `fail` event was skipped."""


def execute(
    scenario: Scenario,
    engine: Engine,
    *,
    record: bool = False,
    observers: Sequence[Observer] = (),
    advance: Advance = Loop.step,
    on_launch: Callable[[Operation], None] | None = None,
    on_start: Callable[[], None] = lambda: None,
    in_part: bool | None = None,
) -> Result:
    """Run a scenario in this process until it has drained or a step breaks something.

    `advance` runs a server to its next signal, so it can watch the engine and not the census.
    `on_start` is called once the engine is built. With `in_part`, a crowded engine is read only
    where it has changed. That is the default for a run that nothing watches.
    """
    if in_part is None:
        in_part = not (record or observers or on_launch) and advance is Loop.step
    backend = cores.build(scenario, engine, execute, record=record)
    lanes = getattr(backend, "lanes", None)
    if not isinstance(lanes, Lanes):
        lanes = Lanes(scenario.sim.latency_ms)
    if on_launch is not None:
        lanes.on_launch.append(on_launch)
    try:
        on_start()
        probes.hits.clear()  # Much of a build is done once in a process, so none of it counts.
        run = _Run(scenario, backend, lanes, observers, advance, in_part=in_part)
        result = run.result()
    finally:
        lanes.close()
        backend.close()
        probes.take()  # What ran after the last check was not tested, and is not the next run's.
        probes.take_gaps()
    if not run.needs_replay:
        return result
    with unlogged():
        again = execute(scenario, engine, record=record, in_part=False)
    return again if again.risks or any(each.kind != "sync" for each in again.findings) else result


class _Run:
    def __init__(
        self,
        scenario: Scenario,
        backend: Backend | Deployment,
        lanes: Lanes,
        observers: Sequence[Observer],
        advance: Advance,
        *,
        in_part: bool,
    ) -> None:
        self._advance = advance
        self._backend = backend
        self._lanes = lanes
        self._env = lanes.env
        self._loops, self._route = loops_of(backend, lanes)
        lanes.races.start(scenario.sim.races, [loop.actor for loop in self._loops])
        servers = {loop.name: loop.server for loop in self._loops}
        self._judge = Judge(
            servers,
            observers,
            lanes.races,
            fail_on_risks=scenario.sim.fail_on_risks,
            in_part=in_part,
        )
        self._progress = Progress(lanes, self._loops, self._judge, scenario.events, backend)
        self._clients = self._progress.clients
        self._beat = heartbeat(most_steps(scenario))
        lanes.on_launch.append(self._judge.see_launch)
        lanes.on_touch = self._judge.see_touch
        lanes.on_crash = self._see_crash

    @property
    def needs_replay(self) -> bool:
        """What it has found may have begun at an earlier step, which was read only in part."""
        return self._judge.has_read_parts and bool(self._judge.findings or self._judge.risks)

    def result(self) -> Result:
        started = time.perf_counter()
        processes = [self._env.process(self._drive(loop)) for loop in self._loops]
        self._env.run(self._env.any_of([self._progress.over, *processes]))
        judge = self._judge
        for failure in () if judge.findings or judge.risks else self._lanes.failures:
            self._clients.skip(failure, NO_CALL)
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
            risks=tuple(judge.risks),
            reached_last=judge.reached_last,
            served=judge.served,
            progress=judge.progress,
            ran=frozenset(judge.ran),
        )

    def _drive(self, loop: Loop) -> Process:
        """One server's process."""
        progress, started = self._progress, False
        while not progress.over.triggered:
            self._lanes.actor = loop.actor
            signal = self._advance(loop, self._env.now)
            if isinstance(signal, Step):
                self._take(loop, signal)
            elif isinstance(signal, Turn):
                if started:
                    progress.see_turn(loop)
                self._lanes.notify()
                may_sleep = not (self._clients.counting_rounds and loop is self._loops[0])
                yield from loop.rest(TURN_MS if started else 0, may_sleep=may_sleep)
                started = True
                self._deliver(loop)
            elif isinstance(signal, Await):
                yield from self._wait(loop, signal)
            elif isinstance(signal, Skipped):
                self._clients.skip(signal.message, signal.reason)
            else:
                raise SlotsimError(f"the backend's step() gave {signal!r}, which is not a step.")

    def _take(self, loop: Loop, step: Step) -> None:
        self._beat()
        self._judge.see(step, self._env.now, loop.name)
        if step.forward_tokens:
            loop.launch_forward(step.forward_tokens)
        self._progress.see_step(loop, step)
        if self._judge.findings or self._judge.risks:
            self._progress.end()

    def _wait(self, loop: Loop, signal: Await) -> Process:
        awaited = loop.oldest_forward() if signal.on is None else signal.on
        if not isinstance(awaited, Waitable):
            raise SlotsimError(f"the backend awaited {awaited!r:.80}, which cannot be waited for.")
        if awaited.lanes is not self._lanes:
            raise SlotsimError("the backend awaited work on Lanes that are not its `lanes`.")
        self._progress.see_signal(loop)
        loop.is_awaiting = True
        while not awaited.done:
            yield from self._progress.wait(loop, awaited)
        loop.is_awaiting = False
        self._lanes.actor = loop.actor
        awaited.query()

    def _deliver(self, loop: Loop) -> None:
        """Each server reads its messages at the top of its own turn."""
        if self._progress.over.triggered:
            return
        self._lanes.actor = loop.actor
        for message in self._clients.collect():
            self._judge.expect(message)
            receivers = self._route(message)
            self._progress.see_message(message, receivers)
            for receiver in receivers:
                receiver.inbox.append(message)
        for message in loop.inbox:
            loop.server.send(message)
        loop.inbox.clear()

    def _see_crash(self, server: str | None, crash: Crash) -> None:
        """A thread has died. It was at no station."""
        if not self._progress.over.triggered:
            step = Step("idle", detail="thread", crash=crash, variant=("thread",))
            self._judge.see(step, self._env.now, server)
            self._progress.end()

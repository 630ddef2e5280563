"""Checked steps a second on the built-in engine, against a plain Hypothesis state machine."""

import time

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from slotsim.backend import loading
from slotsim.backend.protocol import Await, Engine, Target, Turn
from slotsim.invariants.holds import Pool
from slotsim.invariants.step import Step
from slotsim.scenarios.events import Abort, Message, Submit
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import Plan, holding
from slotsim.sim.workers.start import start_workers

CONFIG = {"max_total_tokens": 4096, "max_running_requests": 4, "page_size": 1}
"""slotsim's default pools. Both sides use them."""


def partition_holds(pool: Pool) -> bool:
    """The check as one would write it with sets."""
    seen: set[int] = set()
    count = 0
    owned = [hold.ids for hold in pool.holds if hold.mode == "exclusive"]
    for ids in (pool.free, *(entry.ids for entry in pool.entries), *owned):
        seen |= set(ids)
        count += len(ids)
    return count == pool.size and seen == set(range(pool.first_id, pool.first_id + pool.size))


def hypothesis_rate(engine: Engine) -> float:
    """A plain state machine over the same engine: each rule takes one step, and sets check it."""
    steps = 0

    class Plain(RuleBasedStateMachine):
        def __init__(self) -> None:
            super().__init__()
            self.backend = engine.build(Scenario(events=(), config=CONFIG), record=False)
            self.outbox: list[Message] = []
            self.sent = 0

        @rule(shared=st.integers(1, 200), tail=st.integers(1, 100), generate=st.integers(1, 20))
        def submit(self, shared: int, tail: int, generate: int) -> None:
            self.sent += 1
            self.outbox.append(Submit(f"r{self.sent}", f"42*{shared} 43*{tail}", generate))
            self.advance()

        @precondition(lambda self: self.sent)
        @rule(back=st.integers(0, 20))
        def abort(self, back: int) -> None:
            self.outbox.append(Abort(f"r{max(self.sent - back, 1)}"))
            self.advance()

        @rule()
        def advance(self) -> None:
            nonlocal steps
            while not isinstance(signal := self.backend.step(0.0), Step):
                if isinstance(signal, Await):
                    self.backend.lanes.env.run(self.backend.lanes.when(signal.on))
                while isinstance(signal, Turn) and self.outbox:
                    self.backend.send(self.outbox.pop(0))
            steps += 1

        @invariant()
        def conserved(self) -> None:
            assert all(map(partition_holds, self.backend.census().pools))

    Plain.TestCase.settings = settings(
        max_examples=150,
        stateful_step_count=100,
        deadline=None,
        derandomize=True,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    started = time.perf_counter()
    Plain.TestCase().runTest()
    return steps / (time.perf_counter() - started)


def fuzz_rate() -> float:
    with start_workers(Target(), 1) as workers:
        space = holding({"model": "mamba", **CONFIG})
        campaign = fuzz(workers, Plan(runs=1000, out=None, space=space))
    return campaign.steps / campaign.seconds


if __name__ == "__main__":
    ours, plain = fuzz_rate(), hypothesis_rate(loading.load(Target()))
    print(f"reference: {ours:,.0f} steps/s, Hypothesis machine {plain:,.0f}, {ours / plain:.1f}x")

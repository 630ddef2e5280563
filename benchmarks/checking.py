"""What checking costs: steps a second, and the partition check on a production-sized pool.

python benchmarks/checking.py [RELEASE]
"""

import functools
import sys
import time
import timeit
from collections.abc import Callable

import numpy as np
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from slotsim.backend import loading
from slotsim.backend.protocol import Await, Engine, Target, Turn
from slotsim.invariants.holds import Census, Entry, Pool
from slotsim.invariants.partition import check_partition
from slotsim.invariants.step import Step
from slotsim.scenarios.events import Abort, Message, Submit
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.runner import execute
from slotsim.sim.search.fuzz import fuzz
from slotsim.sim.search.plan import Plan, holding, space_for
from slotsim.sim.workers.inline import InlineWorkers
from slotsim.sim.workers.kept import perform
from slotsim.sim.workers.start import start_workers

CONFIG = {"max_total_tokens": 4096, "max_running_requests": 4, "page_size": 1}
"""slotsim's default pools. Both sides of the comparison with Hypothesis use them."""

NO_CENSUS = Census([Pool("unread", 0, [])])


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


def best_ms(work: Callable[[], object]) -> float:
    return 1000 * min(timeit.repeat(work, number=1, repeat=9))


def compare_partitions() -> None:
    size, cached = 758_528, 50_943
    ids = np.arange(1, size + 1)
    for order, free in (("in order", ids), ("shuffled", np.random.default_rng(0).permutation(ids))):
        nodes = np.array_split(free[:cached], 25)
        ours = Pool("kv", size, free[cached:], [Entry("", node) for node in nodes])
        lists = Pool("kv", size, free[cached:].tolist(), [Entry("", n.tolist()) for n in nodes])
        assert partition_holds(lists) and not check_partition(ours)
        fast = best_ms(functools.partial(check_partition, ours))
        slow = best_ms(functools.partial(partition_holds, lists))
        print(f"partition, ids {order}: {fast:.2f} ms, sets {slow:.0f} ms, {slow / fast:.0f}x")


class _Unchecked:
    """A backend whose census is never read."""

    def __init__(self, backend: object) -> None:
        self._backend = backend

    def __getattr__(self, name: str) -> object:
        return getattr(self._backend, name)

    def census(self) -> Census:
        return NO_CENSUS


def sglang_seconds(engine: Engine) -> tuple[int, float, float]:
    workers = InlineWorkers(Target(backend="sglang"), engine)
    space = space_for(workers, Space(held={"enable_streaming_session": False}))
    bare = Engine(lambda *a, **k: _Unchecked(engine.build(*a, **k)), engine.features)
    steps, checked_s, unchecked_s = 0, 0.0, 0.0
    for run in range(60):
        scenario = draw_scenario(seeded(0, run), space)
        checked = execute(scenario, engine)
        if not checked.findings:
            steps += checked.steps
            checked_s += checked.seconds
            unchecked_s += execute(scenario, bare).seconds
    return steps, checked_s, unchecked_s


def main(release: str = "1.0.1") -> None:
    ours, plain = fuzz_rate(), hypothesis_rate(loading.load(Target()))
    print(f"reference: {ours:,.0f} steps/s, Hypothesis machine {plain:,.0f}, {ours / plain:.1f}x")
    compare_partitions()
    import checking  # By name, so that the worker can find the function.

    target = Target(backend="sglang", engine=release)
    steps, checked_s, unchecked_s = perform(target, checking.sglang_seconds, 600)
    print(
        f"SGLang {release}: {steps / checked_s:,.0f} steps/s checked, "
        f"{steps / unchecked_s:,.0f} unchecked, {checked_s / unchecked_s:.2f}x the time"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])

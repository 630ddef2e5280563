"""Run a scenario on an engine's Python tree core, and hold its Rust core to what that did.

The cores may rightly differ in what they evict, in the ids that they hand out and in where they
split a node. After that their runs have nothing to say about each other, and the comparison ends.
Until then each step starts from the same tree, and the Rust core must find as long a prefix in it
and lock the same slots.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from slotsim.backend.protocol import Await, Backend, Deployment, Engine, Skipped, Turn
from slotsim.errors import Unsupported
from slotsim.invariants.holds import Census, Pool, holder_name
from slotsim.invariants.step import Step
from slotsim.invariants.violation import Violation, joined
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.results import Moment, Result
from slotsim.sim.unlogged import unlogged


class _Seen(Struct, frozen=True, gc=False):
    """A step and its census, free of the names of nodes and of the order in which they come."""

    step: Hashable
    owners: Hashable
    hit: int
    """At an admission, the cached `kv` ids that the request has locked, or -1 if unknown."""
    locked: dict[str, int]
    """By pool, the engine's own total."""


def build(
    scenario: Scenario, engine: Engine, execute: Callable[..., Result], *, record: bool
) -> Backend | Deployment:
    """The engine for a run. If the Python core fails by itself, the run is the one that fails."""
    if not scenario.sim.compare_cores:
        return engine.build(scenario, record=record)
    if scenario.sim.disaggregated:
        message = "the tree cores are compared on one server only. Remove it, or disaggregated."
        raise Unsupported(message, ("sim", "compare_cores"))
    if "rust" not in engine.features.tree_cores:
        backend: Any = engine.build(scenario, record=record)
        note = "the comparison of tree cores, since there is no Rust core here"
        return _Compared(backend, (), (note,))
    python, rust = (
        replace(scenario, sim=replace(scenario.sim, tree_core=core, compare_cores=False))
        for core in ("python", "rust")
    )
    steps: list[_Seen] = []

    def see(moment: Moment) -> None:
        if moment.census is not None:
            steps.append(_seen(moment.step, moment.census))

    with unlogged():
        result = execute(python, engine, observers=[see])
    if any(finding.kind != "sync" for finding in result.findings):
        return engine.build(python, record=record)
    backend = engine.build(rust, record=record)
    return _Compared(backend, steps, ())


class _Compared:
    """A backend whose census also reports where it does worse than the other core did."""

    def __init__(
        self, backend: Backend, theirs: Sequence[_Seen], unchecked: tuple[str, ...]
    ) -> None:
        self.info = replace(backend.info, unchecked=(*backend.info.unchecked, *unchecked))
        self.send, self.close = backend.send, backend.close
        self._backend = backend
        self._rest = iter(theirs)
        self._step = Step("idle")
        self._theirs: _Seen | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def step(self, now_ms: float) -> Step | Turn | Await | Skipped:
        signal = self._backend.step(now_ms)
        if isinstance(signal, Step):
            self._step, self._theirs = signal, next(self._rest, None)
        return signal

    def census(self) -> Census:
        census, theirs = self._backend.census(), self._theirs
        if theirs is None:
            return census
        ours = _seen(self._step, census)
        if (ours.step, ours.owners) != (theirs.step, theirs.owners) or ours.hit > theirs.hit:
            self._rest = iter(())
        harm = _harm(ours, theirs, self._step)
        if harm is None:
            return census
        pools = [
            replace(pool, reported=(*pool.reported, harm)) if pool.name == harm.pool else pool
            for pool in census.pools
        ]
        return replace(census, pools=pools)


def _harm(rust: _Seen, python: _Seen, step: Step) -> Violation | None:
    if rust.step != python.step or rust.hit > python.hit:
        return None
    if 0 <= rust.hit < python.hit:
        message = (
            f"the Rust tree core finds {rust.hit:,} cached kv slots for request "
            f"{step.requests[0]}, where the Python core finds {python.hit:,}"
        )
        return Violation("content", "kv", (), message, "both had the same tree until this step")
    for pool, count in python.locked.items():
        if rust.owners == python.owners and rust.locked.get(pool, count) != count:
            message = (
                f"the Rust tree core has {rust.locked[pool]:,} {pool} slots locked, "
                f"where the Python core has {count:,}"
            )
            return Violation("lock", pool, (), message, "both have the same tree and holders")
    return None


def _seen(step: Step, census: Census) -> _Seen:
    locked = {
        pool.name: counter.value
        for pool in census.pools
        for counter in pool.counters
        if counter.counts == "locked"
    }
    hit = sum(_hit(pool, step) for pool in census.pools if pool.name == "kv")
    return _Seen((step.station, step.requests), tuple(map(_owners, census.pools)), hit, locked)


def _owners(pool: Pool) -> int:
    """Both runs are in one process, so Python's own hash will do."""
    entries = frozenset(joined([entry.ids]).tobytes() for entry in pool.entries)
    holds = [(hold.party, hold.name, joined([hold.ids]).tobytes()) for hold in pool.holds]
    return hash((entries, *holds))


def _hit(pool: Pool, step: Step) -> int:
    if step.station != "admit" or len(step.requests) != 1:
        return 0
    if not pool.locks and any(entry.locked for entry in pool.entries):
        return -1
    holder = holder_name("request", step.requests[0])
    locked = {lock.node for lock in pool.locks if holder in lock.holders}
    return sum(len(entry.ids) for entry in pool.entries if entry.name in locked)

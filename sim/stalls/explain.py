"""Add to a stall's finding what its request waits for, by watching a replay's last turn."""

import contextlib
import gc
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from slotsim.backend.protocol import Engine, Turn
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.loops import Loop, Signal
from slotsim.sim.progress import PATIENCE_TURNS
from slotsim.sim.results import Finding, Moment, Result
from slotsim.sim.runner import execute
from slotsim.sim.stalls.decisions import AMOUNTS
from slotsim.sim.stalls.holdings import awaited_first, holdings_of
from slotsim.sim.stalls.records import Holdings, Wait
from slotsim.sim.stalls.refusals import Refusal, refusal_in
from slotsim.sim.stalls.syntax import settle
from slotsim.sim.stalls.watch import Watch
from slotsim.sim.stalls.words import test_of
from slotsim.sim.unlogged import unlogged

EARLIER_TERMS = 3
_PLAIN = ("builtins", "collections", "torch", "numpy")


def with_wait(result: Result, scenario: Scenario, engine: Engine) -> Result:
    stall = next((each for each in result.findings if each.kind == "stall"), None)
    if stall is None or not stall.requests:
        return result
    wait = _wait_of(stall, scenario, engine)
    settle(result.info.backend)
    findings = (replace(each, wait=wait) if each is stall else each for each in result.findings)
    return replace(result, findings=tuple(findings))


def _wait_of(stall: Finding, scenario: Scenario, engine: Engine) -> Wait:
    replay = _Replay(stall)
    refusal = replay.refusal(scenario, engine)
    if replay.has_idled and (refusal is None or refusal.decision.weight < AMOUNTS):
        # A flag may only remember an earlier turn's refusal.
        refusal = _Replay(stall, since_step=replay.last_moved).refusal(scenario, engine) or refusal
    request = (refusal and refusal.request) or stall.requests[0]
    tests = [test_of(each, EARLIER_TERMS) for each in refusal.earlier] if refusal else []
    tests += [test_of(refusal.decision)] if refusal else []
    return Wait(
        request=request,
        test=tests[-1] if tests else None,
        earlier=tuple(tests[:-1]),
        behind=tuple(name for name in stall.requests if name != request),
        pools=awaited_first(replay.pools, tests),
    )


class _Replay:
    """Watches the turn after which the runner gives up, or all turns from a step on."""

    def __init__(self, stall: Finding, since_step: int | None = None) -> None:
        self.pools: list[Holdings] = []
        self.last_moved = 0
        """The last step in which the engine did more than refuse or idle."""
        self._stall, self._since_step = stall, since_step
        self._step = 0
        self._watch = Watch(self._request_of)
        self._turn = range(0)
        """Where in the trail the latest turn is. It is empty unless that turn was the runner's
        last try, as it is not where the engine works without end."""
        self._turn_start: int | None = 0
        self._names: Mapping[str, str] = {}
        self._requests: dict[int, tuple[object, str | None]] = {}

    @property
    def has_idled(self) -> bool:
        return bool(self._turn)

    def refusal(self, scenario: Scenario, engine: Engine) -> Refusal | None:
        again: Sequence[Finding] = ()
        with contextlib.suppress(Exception), contextlib.closing(self._watch), unlogged():
            again = execute(scenario, engine, observers=[self._see], advance=self._advance).findings
        if not any(each.kind == "stall" and each.step == self._stall.step for each in again):
            return None  # Watching has changed the run, so what was seen is not this stall.
        turn = self._watch.ran[self._turn.start : self._turn.stop]
        return refusal_in(turn, self._request_of)

    def _advance(self, loop: Loop, now_ms: float) -> Signal:
        if loop.name != self._stall.server:
            return loop.step(now_ms)
        self._names = getattr(loop.server, "request_names", {})
        is_last = loop.idle_turns >= PATIENCE_TURNS
        if not is_last and (self._since_step is None or self._step < self._since_step):
            self._watch.close()
            self._turn, self._turn_start = range(0), None
            return loop.step(now_ms)
        if self._turn_start is None:
            self._turn_start = len(self._watch.ran)
            self._requests.clear()  # An object that was being built may have its id by now.
        with self._watch.on():
            signal = loop.step(now_ms)
        if isinstance(signal, Turn):
            self._turn = range(self._turn_start, len(self._watch.ran) if is_last else 0)
            self._turn_start = None
        return signal

    def _see(self, moment: Moment) -> None:
        self._step = moment.number
        if moment.step.station in ("prefill", "decode"):
            self.last_moved = moment.number
        if moment.number == self._stall.step and moment.census is not None:
            self.pools = holdings_of(moment.census)

    def _request_of(self, value: object) -> str | None:
        """The unfinished request that this object is the engine's record of: it has its id."""
        if type(value).__module__.partition(".")[0] in _PLAIN:
            return None
        if id(value) not in self._requests:
            words = (each for each in _fields(value) if type(each) is str)
            names = (self._names.get(word) if self._names else word for word in words)
            name = next((name for name in names if name in self._stall.requests), None)
            self._requests[id(value)] = value, name
        return self._requests[id(value)][1]


def _fields(value: object) -> Sequence[object]:
    """What an object holds directly, whether in a `__dict__` or in slots."""
    held = gc.get_referents(value)
    return [each for one in held for each in (one.values() if type(one) is dict else [one])]

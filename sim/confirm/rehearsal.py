"""Run a scenario in slotsim, to learn in which of the engine's rounds each message arrives."""

import functools
from dataclasses import dataclass, field
from typing import Any

from slotsim.backend.protocol import Engine, Server, Target, Turn
from slotsim.invariants.owners import totals
from slotsim.invariants.step import Step
from slotsim.scenarios.events import Message
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.limits import time_limit_s
from slotsim.sim.loops import Loop, Signal
from slotsim.sim.results import Finding, Moment
from slotsim.sim.runner import execute
from slotsim.sim.workers.kept import perform
from slotsim.sim.workers.protocol import Lost


@dataclass
class Delivery:
    """The messages that one round read, and what had happened since the last such round."""

    messages: list[Message]
    forward_rounds: int
    is_at_rest: bool
    """The round before ran no forward, or nothing was left to answer."""
    rested_ms: float
    ended: frozenset[str]
    token_counts: dict[str, int]


@dataclass
class Rehearsal:
    scenario: Scenario
    finding: Finding | None = None
    deliveries: list[Delivery] = field(default_factory=list)
    events_done: int = 0
    """A finding ends the run, so the events from here on were never reached."""
    ends: dict[str, str] = field(default_factory=dict)
    """How each request ended."""
    token_counts: dict[str, int] = field(default_factory=dict)
    silent_rounds: int = 0
    """The most forwards in a row that sent no token, such as a prompt's chunks."""
    free_ids: dict[str, int] = field(default_factory=dict)
    """In each pool of the device, at the end."""


def rehearse(target: Target, scenario: Scenario) -> Rehearsal | Lost:
    return perform(target, functools.partial(_rehearse, scenario), time_limit_s(scenario))


def _rehearse(scenario: Scenario, engine: Engine) -> Rehearsal:
    notes = _Notes(Rehearsal(scenario))
    result = execute(scenario, engine, observers=[notes.see], advance=notes.advance)
    notes.rehearsal.finding = next(iter(result.findings), None)
    return notes.rehearsal


class _Notes:
    """It sits in front of the first server, whose rounds are the ones that a scenario counts."""

    def __init__(self, rehearsal: Rehearsal) -> None:
        self.rehearsal = rehearsal
        events = rehearsal.scenario.events
        self._places = {id(event): at for at, event in enumerate(events) if event.at is None}
        self._server: Any = None
        self._sent: set[str] = set()
        self._token_counts = rehearsal.token_counts
        self._forward_rounds = self._silent_rounds = 0
        self._has_forward = self._had_forward = self._has_read = False
        self._now_ms = self._active_ms = 0.0

    def advance(self, loop: Loop, now_ms: float) -> Signal:
        if self._server is None:
            tap: Any = self
            self._server, loop.server = loop.server, tap
        return loop.step(now_ms)

    def step(self, now_ms: float) -> Signal:
        server: Server = self._server
        signal, self._now_ms = server.step(now_ms), now_ms
        if isinstance(signal, Turn):
            self._forward_rounds += self._has_forward
            self._silent_rounds += self._has_forward
            self.rehearsal.silent_rounds = max(self.rehearsal.silent_rounds, self._silent_rounds)
            self._had_forward, self._has_forward, self._has_read = self._has_forward, False, False
        elif isinstance(signal, Step) and signal.station in ("prefill", "decode"):
            self._has_forward |= not signal.partial
            self._active_ms = now_ms
        return signal

    def send(self, message: Message) -> None:
        rehearsal = self.rehearsal
        if not self._has_read:
            ended = frozenset(rehearsal.ends)
            is_at_rest = not self._had_forward or self._sent <= ended
            rested_ms, counts = self._now_ms - self._active_ms, dict(self._token_counts)
            delivery = Delivery([], self._forward_rounds, is_at_rest, rested_ms, ended, counts)
            rehearsal.deliveries.append(delivery)
            self._has_read, self._forward_rounds, self._active_ms = True, 0, self._now_ms
        rehearsal.deliveries[-1].messages.append(message)
        rehearsal.events_done = max(rehearsal.events_done, self._places.get(id(message), -1) + 1)
        self._sent.update(sample.id for sample in getattr(message, "samples", ()))
        self._server.send(message)

    def see(self, moment: Moment) -> None:
        for output in moment.step.outputs:
            count = self._token_counts.get(output.request, 0) + len(output.tokens)
            self._token_counts[output.request], self._silent_rounds = count, 0
            if output.end:
                self.rehearsal.ends[output.request] = output.end
        if moment.census:
            pools = (pool for pool in moment.census.pools if pool.tier == "device")
            self.rehearsal.free_ids = {pool.name: totals(pool)[0] for pool in pools}

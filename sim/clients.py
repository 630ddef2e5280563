"""The clients' side of a run: SimPy processes that send a scenario's events and wait on them."""

from collections import Counter
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple

import simpy
from simpy.events import NORMAL, EventPriority

from slotsim.invariants.step import Step
from slotsim.scenarios.events import (
    SIDES,
    Abort,
    BaseEvent,
    Close,
    Event,
    Finish,
    Message,
    Open,
    Pause,
    Refuse,
    Resume,
    Side,
    Submit,
    Until,
    Wait,
)
from slotsim.scenarios.writer import event_text

Process = Generator[simpy.Event, Any, Any]


class _Waiter(NamedTuple):
    request: str
    station: str
    times: int
    wakes: simpy.Event


class InOrder(simpy.Event):
    """Fires after `delay_ms`, behind all else that is due then with a lower `rank`."""

    def __init__(self, env: simpy.Environment, rank: int, delay_ms: float = 0) -> None:
        super().__init__(env)
        self._ok, self._value = True, None
        env.schedule(self, EventPriority(NORMAL + 1 + rank), delay_ms)


class Clients:
    """Plays the events in order, races those with a time, and then drains."""

    def __init__(
        self, env: simpy.Environment, events: Sequence[Event], on_action: Callable[[], None]
    ) -> None:
        self.outbox: list[Message] = []
        """Sent, and waiting for the top of the engine's next turn."""
        self.unfinished: dict[str, None] = {}
        """The requests that await an answer, with each sample as one."""
        self._ids: dict[str, str] = {}
        """The `id` of the event that each request came from."""
        self._answers_due: Counter[str] = Counter()
        self.skipped: list[str] = []
        self.draining = False
        self.timers = 0
        """How many processes sleep on the clock, and so may yet unblock the engine."""
        self._env = env
        self._on_action = on_action
        self._ended: set[str] = set()
        self._sessions: dict[str, None] = {}
        self._paused: set[Side] = set()
        """A lone server is both."""
        self._served: Counter[tuple[str, str]] = Counter()
        self._awaited: Counter[tuple[str, str]] = Counter()
        self._waiters: list[_Waiter] = []
        self._round_waiters: list[tuple[int, simpy.Event]] = []
        self._turns = 0
        self._events = events
        timed = [index for index, event in enumerate(events) if event.at is not None]
        self._racing = bool(timed)
        env.process(self._script([env.process(self._race(index)) for index in timed]))

    @property
    def counting_rounds(self) -> bool:
        return bool(self._round_waiters)

    def collect(self) -> list[Message]:
        sent, self.outbox = self.outbox, []
        return sent

    def see_step(self, step: Step) -> None:
        if not step.partial:
            for sent in {self._ids.get(request, request) for request in step.requests}:
                self._served[sent, step.station] += 1
        for output in step.outputs:
            if output.end is not None and output.request in self.unfinished:
                del self.unfinished[output.request]
                sent = self._ids[output.request]
                self._answers_due[sent] -= 1
                if not self._answers_due[sent]:
                    self._ended.add(sent)

    def see_turn(self, *, is_round: bool) -> None:
        """A turn has ended: wake those whose wait is over. One server's turns count as rounds."""
        self._turns += is_round
        for waiter in [waiter for waiter in self._waiters if self._is_over(waiter)]:
            self._waiters.remove(waiter)
            waiter.wakes.succeed()
        for entry in [entry for entry in self._round_waiters if entry[0] <= self._turns]:
            self._round_waiters.remove(entry)
            entry[1].succeed()

    def give_up(self) -> None:
        """Nothing moves, perhaps rightly: the engine is paused, or a session holds the slots."""
        for waiter in self._waiters:
            waiter.wakes.succeed()
        self._waiters.clear()

    def skip(self, event: BaseEvent, reason: str) -> None:
        self.skipped.append(f"{event_text(event)}: {reason}")

    def _script(self, racers: list[simpy.Process]) -> Process:
        for index, event in enumerate(self._events):
            if event.at is None:
                yield from self._perform(index)
        for racer in racers:  # noqa: UP028 (SimPy sends values back, which a list cannot take)
            yield racer
        if self._paused:
            self._send(Resume())
        for session in list(self._sessions):
            self._send(Close(session))
        self.draining = True
        self._on_action()

    def _race(self, index: int) -> Process:
        yield from self._sleep(self._events[index].at or 0)
        yield from self._perform(index)

    def _sleep(self, duration_ms: float) -> Process:
        self.timers += 1
        yield self._env.timeout(duration_ms)
        self.timers -= 1

    def _perform(self, index: int) -> Process:
        event = self._events[index]
        if self._racing:
            yield InOrder(self._env, index)  # Ties go in file order.
        self._on_action()
        if isinstance(event, Wait):
            yield from self._wait(event)
        elif isinstance(event, Until):
            key = (event.id, event.do)
            self._awaited[key] += event.times
            yield from self._until(event, self._awaited[key])
        elif reason := self._why_not(event):
            self.skip(event, reason)
        else:
            self._send(event)
            if isinstance(event, Refuse):
                yield from self._until(event, self._served[event.id, "refuse"] + 1)

    def _wait(self, event: Wait) -> Process:
        if event.rounds is None:
            yield from self._sleep(event.ms or 0)
        else:
            self._round_waiters.append((self._turns + event.rounds, self._env.event()))
            yield self._round_waiters[-1][1]

    def _until(self, event: Until | Refuse, count: int) -> Process:
        waiter = _Waiter(event.id, event.do, count, self._env.event())
        if not self._is_over(waiter):
            self._waiters.append(waiter)
            yield waiter.wakes
        ended = event.id in self._ended
        if ended if isinstance(event, Finish) else self._served[event.id, event.do] >= count:
            return
        if ended or self._answers_due[event.id]:
            self.skip(event, "its request has ended" if ended else "the engine did not move")
        else:
            self.skip(event, "its request has not been sent")

    def _is_over(self, waiter: _Waiter) -> bool:
        served = self._served[waiter.request, waiter.station]
        return served >= waiter.times or waiter.request in self._ended

    def _why_not(self, message: Message) -> str | None:
        if isinstance(message, Abort | Refuse) and not self._answers_due[message.id]:
            return f"its request has {'ended' if message.id in self._ended else 'not been sent'}"
        if isinstance(message, Open) and message.session in self._sessions:
            return "the session is open already"
        if isinstance(message, Close) and message.session not in self._sessions:
            return "the session is not open"
        if isinstance(message, Resume) and not self._paused:
            return "the engine is not paused"
        return None

    def _send(self, message: Message) -> None:
        if isinstance(message, Submit):
            self.unfinished |= dict.fromkeys(sample.id for sample in message.samples)
            self._ids |= dict.fromkeys(message.names, message.id)
            self._answers_due[message.id] = message.n
        elif isinstance(message, Open):
            self._sessions[message.session] = None
        elif isinstance(message, Close):
            del self._sessions[message.session]
        elif isinstance(message, Pause | Resume):
            sides = {message.side} if message.side else set(SIDES)
            self._paused = (
                self._paused | sides if isinstance(message, Pause) else self._paused - sides
            )
        self.outbox.append(message)

"""Write a rehearsal down as the plain steps that the client plays."""

from collections.abc import Iterator
from typing import Any

import msgspec

from slotsim.backend.live.client.wire import Data
from slotsim.backend.live.serving import Launch, real_seconds
from slotsim.scenarios import events
from slotsim.scenarios.events import Event, Message, Submit
from slotsim.scenarios.options import TIMEOUTS
from slotsim.sim.confirm.prompts import Piece, Texts, exchanges_of
from slotsim.sim.confirm.rehearsal import Delivery, Rehearsal

_PATIENCE_ROUNDS, _MOST_SILENT_ROUNDS = 25, 1000
_PATIENCE_S, _PATIENCE_FOR_COPIES_S = 4, 60
"""A copy, a store or another server takes its own time, however many rounds go by."""
_PRIMED_TOKENS = 8
_NOT_FOR_A_CLIENT = ("do", "at", "prompt", "stop", "in_forward", "timeout_ms")
_SHARED_BY_A_BATCH = ("priority", "cache_salt", "logprob_start")


def plan_of(rehearsal: Rehearsal, launch: Launch, title: str) -> Data:
    writer = _Writer(rehearsal)
    for delivery in rehearsal.deliveries:
        writer.deliver(delivery)
    if rehearsal.finding:
        writer.add_unreached()
    for request in _requests(writer.steps):
        if launch.negates_priority and "priority" in request:
            request["priority"] *= -1
    primers = writer.primers() if primes_drafts(rehearsal, launch) else []
    has_copies = rehearsal.scenario.has_host_cache or rehearsal.scenario.sim.disaggregated
    return {
        "title": title,
        "patience_rounds": _PATIENCE_ROUNDS + min(2 * rehearsal.silent_rounds, _MOST_SILENT_ROUNDS),
        "patience_s": _PATIENCE_FOR_COPIES_S if has_copies else _PATIENCE_S,
        "steps": [*writer.lessons(primers), *primers, *writer.steps],
    }


def primes_drafts(rehearsal: Rehearsal, launch: Launch) -> bool:
    """The scenario accepts drafts, and an n-gram server can only draft what it has said before."""
    accept = rehearsal.scenario.sim.accept
    return launch.learns_drafts and (not accept or any(accept))


class _Writer:
    def __init__(self, rehearsal: Rehearsal) -> None:
        self.steps: list[Data] = []
        self._rehearsal, scenario = rehearsal, rehearsal.scenario
        self._exchanges = exchanges_of(scenario.events, rehearsal.ends)
        self._texts = Texts(self._exchanges)
        self._sent: dict[str, Submit] = {}
        self._sessions: dict[str, events.Open] = {}
        self._token_counts: dict[str, int] = {}
        self._last_rest = 0
        """The step since which the server has been busy all the time."""
        timeouts = [getattr(scenario.sim, key) for key in TIMEOUTS]
        self._has_timeouts = any(timeouts + [getattr(e, "timeout_ms", 0) for e in scenario.events])

    def deliver(self, delivery: Delivery) -> None:
        """At rest a client has all the time it wants. Otherwise it must hit one round."""
        counts = delivery.token_counts
        first = {name: submit.samples[0].id for name, submit in self._sent.items()}
        self._token_counts = {name: counts[each] for name, each in first.items() if each in counts}
        if not delivery.is_at_rest:
            self._wait_rounds(delivery.forward_rounds)
        elif self.steps:
            self._wait_for([name for name, each in first.items() if each in delivery.ended])
            if self._has_timeouts:
                self.steps.append({"do": "sleep", "seconds": real_seconds(delivery.rested_ms)})
        for message in delivery.messages:
            self._send(message, may_join=delivery.is_at_rest)

    def add_unreached(self) -> None:
        rehearsal = self._rehearsal
        sent = [message for delivery in rehearsal.deliveries for message in delivery.messages]
        for index, event in enumerate(rehearsal.scenario.events):
            if index >= rehearsal.events_done if event.at is None else event not in sent:
                self._add(event)

    def _add(self, event: Event) -> None:
        if isinstance(event, events.Wait):
            seconds = real_seconds(event.ms or event.rounds or 0)
            self.steps.append({"do": "sleep", "seconds": seconds})
        elif not isinstance(event, events.Until):
            self._send(event, may_join=False)
        elif event.id in self._sent and isinstance(event, events.Finish):
            self._wait_for([event.id])
        elif event.id in self._sent:
            self._token_counts[event.id] = self._token_counts.get(event.id, 0) + event.times
            self._wait_rounds(event.times)

    def _wait_for(self, names: list[str]) -> None:
        awaited = {name for step in self.steps for name in step.get("for", ())}
        if self.steps[-1]["do"] != "wait":
            self.steps.append({"do": "wait", "for": []})
        self.steps[-1]["for"] += [name for name in names if name not in awaited]
        self._last_rest = len(self.steps)

    def _wait_rounds(self, count: int) -> None:
        if self.steps[self._last_rest : self._last_rest + 1] != [{"do": "slow"}]:
            self.steps.insert(self._last_rest, {"do": "slow"})
        self.steps.append({"do": "rounds", "count": count, "tokens": dict(self._token_counts)})

    def _send(self, message: Message, *, may_join: bool) -> None:
        fields: dict[str, Any] = msgspec.to_builtins(message)
        step = {key: value for key, value in fields.items() if key not in _NOT_FOR_A_CLIENT}
        match message:
            case Submit():
                self._submit(message, step, may_join)
                return
            case events.Open():
                self._sessions[message.session] = message
                step |= {"seconds": real_seconds(message.timeout_ms)} if message.timeout_ms else {}
            case events.Close() if not self._sessions.pop(message.session, None):
                return
            case events.Abort() if message.id not in self._sent:
                return
        self.steps.append({"do": message.do, **step})

    def _submit(self, submit: Submit, request: Data, may_join: bool) -> None:
        exchange, self._sent[submit.id] = self._exchanges[submit.id], submit
        history_length = len(exchange.context) - len(submit.tokens)
        request["prompt"] = _learned(self._texts.pieces(exchange.context, history_length))
        if exchange.is_stopped:
            whole = exchange.context + exchange.answer
            request["stop"] = _learned(self._texts.pieces(whole, len(whole) - 1))
        if (session := self._sessions.get(submit.session or "")) and not session.streaming:
            request["names_last_turn"] = True
        last = self.steps[-1].get("requests", []) if self.steps and may_join else []
        if last and _fit_in_a_batch(last[0], request):
            last.append(request)
        else:
            self.steps.append({"do": "send", "requests": [request]})

    def primers(self) -> list[Data]:
        """Each request once more ahead of all, under a salt that keeps it out of their way."""
        steps: list[Data] = []
        for name, exchange in self._exchanges.items():
            more = {"generate": len(exchange.answer) + _PRIMED_TOKENS, "cache_salt": "primer"}
            steps += self._alone(name, f"{name}#primer", more)
        return steps

    def lessons(self, primers: list[Data]) -> list[Data]:
        """Ask first for each answer that a prompt repeats or that ends in a stop token."""
        wanted = set(_sources([*primers, *self.steps]))
        steps: list[Data] = []
        for name, exchange in sorted(self._exchanges.items(), key=lambda x: -len(x[1].context)):
            if f"{name}#alone" in wanted:
                lesson = self._alone(name, f"{name}#alone", {"generate": len(exchange.answer)})
                wanted.update(_sources(lesson))
                steps = [*lesson, {"do": "forget"}, *steps]
        return steps

    def _alone(self, name: str, new_name: str, options: Data) -> list[Data]:
        prompt = _learned(self._texts.pieces(self._exchanges[name].context))
        request = {"id": new_name, "prompt": prompt, **options}
        return [{"do": "send", "requests": [request]}, {"do": "wait", "for": [new_name]}]


def _learned(pieces: list[Piece]) -> list[list[int | str]]:
    return [[f"{of}#alone" if isinstance(of, str) else of, *part] for of, *part in pieces]


def _requests(steps: list[Data]) -> list[Data]:
    return [request for step in steps for request in step.get("requests", ())]


def _sources(steps: list[Data]) -> Iterator[int | str]:
    for request in _requests(steps):
        yield from (piece[0] for piece in (*request["prompt"], *request.get("stop", ())))


def _fit_in_a_batch(first: Data, second: Data) -> bool:
    """Only one message can bring an idle server several requests in one round."""
    is_plain = not {"session", "n"} & {*first, *second}
    return is_plain and all(first.get(key) == second.get(key) for key in _SHARED_BY_A_BATCH)

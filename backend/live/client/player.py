"""Send the steps of a plan to a server, each at its time.

A prompt is a list of pieces `[source, start, stop]`. A number as the source names a made-up text,
and a word names the answer to an earlier request.
"""

import contextlib
import threading
import time
import uuid
import zlib
from collections.abc import Callable, Iterable
from typing import Any

from slotsim.backend.live.client.wire import Call, CannotTell, Data, ServerDied, Wire

FIRST_TOKEN, TOKEN_COUNT = 1000, 1000
"""Every common vocabulary has plain words at these ids."""
_REPLY_S = 4.0
"""How long to wait for a request to be taken, before the next step goes all the same."""


def text_token(text: int, index: int, seed: int) -> int:
    """Texts differ in their first token, so that two prompts part exactly where they should."""
    number = zlib.crc32(f"{seed} {text} {index}".encode()) if index else text + 37 * seed
    return FIRST_TOKEN + number % TOKEN_COUNT


class Player:
    def __init__(self, wire: Wire, plan: Data, timing: Data) -> None:
        self.calls: dict[str, Call] = {}
        self.has_guessed_a_round = False
        self._wire, self._plan, self._timing = wire, plan, timing
        self._sessions: dict[str, str] = {}
        self._turns: dict[str, list[Call]] = {}
        self._is_paused = self._is_slow = self._is_in_round = False
        self._started: list[Call] = []
        self._senders: list[threading.Thread] = []
        self._errors: list[Exception] = []

    def play(self) -> None:
        for step in self._plan["steps"]:
            if step["do"] == "forget" and not all(call.has_ended for call in self._started):
                break
            self._take(step)
        self.let_go()

    def let_go(self) -> None:
        """Give the server no reason to keep a request waiting."""
        self._speed_up()
        if self._is_paused:
            self._take({"do": "resume"})
        for session in list(self._sessions):
            self._take({"do": "close", "session": session})
        self._join()

    def wait(self, is_done: Callable[[], bool]) -> bool:
        """Give up only once the scheduler has taken many rounds in which no token came."""
        seen, since, rounds = -1, 0.0, 0
        while not is_done():
            self._raise_errors()
            progress = sum(call.progress for call in self._started)
            if progress != seen:
                seen, since, rounds = progress, time.monotonic(), 0
            quiet_s = time.monotonic() - since
            if rounds >= self._plan["patience_rounds"] and quiet_s > self._plan["patience_s"]:
                self._wire.round_trip()  # It may have died since the last.
                return is_done()
            if quiet_s > 1 and rounds < self._plan["patience_rounds"]:
                self._wire.round_trip()
                rounds += 1
            time.sleep(0.005)
        return True

    def wait_for(self, calls: Iterable[Call]) -> bool:
        awaited = list(calls)
        return self.wait(lambda: all(call.has_ended for call in awaited))

    def start(self, calls: list[Call]) -> None:
        accepted = threading.Event()
        self._started += calls
        self._aside(self._wire.generate, calls, accepted)
        accepted.wait(self._timing["round_s"] / 4 if self._is_slow else _REPLY_S)
        time.sleep(self._timing["round_s"] / 15)  # Two connections have no order of their own.

    def flush(self) -> None:
        for _ in range(self._plan["patience_rounds"]):
            if self._wire.flush():
                return
            time.sleep(0.1)
        raise CannotTell("the server will not empty its cache. Has it other clients?")

    def _take(self, step: Data) -> None:
        match step["do"]:
            case "send":
                self.start([self._call(request) for request in step["requests"]])
            case "wait":
                self._speed_up()
                self.wait_for(self.calls[name] for name in step["for"])
                self._wire.round_trip()
            case "sleep":
                time.sleep(step["seconds"])
            case "slow":
                self._is_slow = self._wire.slow_down(self._timing["round_s"])
            case "rounds":
                self._count_rounds(step)
            case "abort":
                self._wire.abort(self.calls[step["id"]])
            case "forget":
                self.flush()
            case _:
                self._control(step)

    def _call(self, request: Data) -> Call:
        options, history = dict(request), []
        if "stop" in request:
            options["stop"] = self._tokens(request["stop"])
        turns = self._turns.setdefault(request.get("session", ""), [])
        if session := request.get("session"):
            options["session"] = self._sessions.get(session) or uuid.uuid4().hex
            for last in [turn for turn in turns if turn.is_served][-1:]:
                history, options["last_turn"] = last.context + last.answers[0].tokens, last.id
        turns.append(Call(options, self._tokens(request["prompt"]), history))
        self.calls[request["id"]] = turns[-1]
        return turns[-1]

    def _tokens(self, pieces: list[Any]) -> list[int]:
        tokens: list[int] = []
        for source, start, stop in pieces:
            if isinstance(source, int):
                tokens += [text_token(source, i, self._timing["seed"]) for i in range(start, stop)]
            else:
                tokens += (self.calls[source].answers[0].tokens + [FIRST_TOKEN] * stop)[start:stop]
        return tokens

    def _control(self, step: Data) -> None:
        if step["do"] == "open":
            self._sessions[step["session"]], self._turns[step["session"]] = uuid.uuid4().hex, []
            step = step | {"session": self._sessions[step["session"]]}
        elif step["do"] == "close":
            self._join()  # Or it could overtake its open, and leave the session its slots.
            step = step | {"session": self._sessions.pop(step["session"])}
        elif step["do"] in ("pause", "resume"):
            self._is_paused = step["do"] == "pause"
        if self._is_slow and step["do"] in ("open", "flush"):
            # These return only in the next round, and the rest of this round's must go before it.
            self._senders.append(self._aside(self._wire.control, step))
            self._senders[-1].join(self._timing["round_s"] / 10)
        else:
            self._wire.control(step)

    def _count_rounds(self, step: Data) -> None:
        """A slowed server sleeps in each round, and reads what came meanwhile in its next."""
        shift = 0 if self._is_in_round else self._timing["shift"]
        if not self._is_slow:
            self.has_guessed_a_round = True
            due = [(self.calls[name], count + shift) for name, count in step["tokens"].items()]
            self.wait(lambda: all(call.has_ended or call.progress >= n for call, n in due))
            return
        if not self._is_in_round:
            time.sleep(self._timing["round_s"] / 5)  # It has begun the first by itself.
        for _ in range(step["count"] - (not self._is_in_round) + shift):
            self._wire.slow_down(self._timing["round_s"])
        self._is_in_round = True

    def _speed_up(self) -> None:
        if self._is_slow:
            self._is_slow = self._is_in_round = False
            self._wire.slow_down(None)

    def _join(self) -> None:
        while self._senders:
            self._senders.pop().join()
        self._raise_errors()

    def _raise_errors(self) -> None:
        if self._errors:
            raise self._errors.pop()

    def _aside(self, work: Callable[..., None], *arguments: Any) -> threading.Thread:
        def run() -> None:
            try:
                with contextlib.suppress(ServerDied):  # The next wait sees that for itself.
                    work(*arguments)
            except Exception as error:
                self._errors.append(error)

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

"""What a client can ask of any server over HTTP. Each engine's wire fills in its own routes."""

import abc
import contextlib
import dataclasses
import json
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

import requests

Data = dict[str, Any]

REPLY_LIMIT_S = 180


class CannotTell(Exception):
    """The test could not be carried out, which says nothing about the fault."""


class ServerDied(Exception):
    """It no longer takes connections, or answers only with errors."""


@dataclasses.dataclass
class Answer:
    tokens: list[int] = dataclasses.field(default_factory=list)
    end: str | None = None
    """length, stop, abort, or the words of an error."""
    context_length: int | None = None
    """How many tokens the server first said came before it."""


class Call:
    """A request, and what has come back so far: one answer for each of its `n` samples."""

    def __init__(self, options: Data, prompt: list[int], history: list[int] | None = None) -> None:
        self.options, self.prompt = options, prompt
        self.context = [*(history or ()), *prompt]
        self.id = uuid.uuid4().hex
        self.answers = [Answer() for _ in range(options.get("n", 1))]
        self.stream: requests.Response | None = None

    @property
    def has_ended(self) -> bool:
        return all(answer.end for answer in self.answers)

    @property
    def is_served(self) -> bool:
        return all(answer.end in ("length", "stop") for answer in self.answers)

    @property
    def progress(self) -> int:
        return sum(len(answer.tokens) + bool(answer.end) for answer in self.answers)


class Wire(abc.ABC):
    key_variable: str
    """The environment variable that holds the key to the operator's routes."""
    round_trip_route: str
    """A GET that only the scheduler's loop can answer, so each answer is one more of its rounds."""

    def __init__(self, url: str, key: str | None) -> None:
        if key and not (key.isascii() and key.isprintable()):
            raise CannotTell(f"{self.key_variable} has a character that no HTTP header can.")
        self.url, self._key = url.rstrip("/"), key
        self.routes_used: set[str] = set()
        """The operator's routes that have been used."""

    @abc.abstractmethod
    def settings(self) -> Data:
        """The arguments that the server runs with."""

    @abc.abstractmethod
    def generate(self, calls: list[Call], accepted: threading.Event) -> None:
        """Send these in one message, and fill in their answers as they come."""

    @abc.abstractmethod
    def next_logprobs(self, context: list[int]) -> dict[int, float]:
        """The likeliest tokens after this context."""

    @abc.abstractmethod
    def abort(self, call: Call) -> None: ...

    @abc.abstractmethod
    def control(self, step: Data) -> None:
        """Send any other step of a plan, such as a pause."""

    @abc.abstractmethod
    def flush(self) -> bool:
        """Empty the cache. A server with work in hand declines."""

    def abort_with_reply(self, call: Call) -> None:
        """Abort it so that the server itself ends its stream."""
        self.abort(call)

    def slow_down(self, seconds: float | None) -> bool:
        """Have it sleep before each forward, if it can. This returns as its next round begins."""
        return False

    def send(self, method: str, route: str, body: Data | None = None, streams: bool = False) -> Any:
        with requests.Session() as session:
            session.trust_env = False  # The key goes to this server alone, and to no proxy.
            return session.request(
                method,
                self.url + route,
                json=body,
                headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
                allow_redirects=False,
                stream=streams,
                timeout=(REPLY_LIMIT_S, None if streams else REPLY_LIMIT_S),
            )

    def ask(self, method: str, route: str, body: Data | None = None, may: int = 200) -> Any:
        """Send a call that must succeed, or else answer with the status `may`."""
        try:
            reply = self.send(method, route, body)
        except requests.RequestException as error:
            self.round_trip()
            raise CannotTell(f"{route} was not answered ({type(error).__name__}).") from None
        if reply.status_code >= 500:
            self.round_trip()
        if reply.status_code not in (200, may):
            raise self._refusal(route, reply.status_code)
        return reply

    def round_trip(self) -> None:
        """A server counts as dead only if it stays so, and never for being slow."""
        for _ in range(5):
            try:
                status = self.send("GET", self.round_trip_route).status_code
            except requests.Timeout:
                raise CannotTell(f"the server was silent for {REPLY_LIMIT_S} s.") from None
            except requests.RequestException as error:
                reason = type(error).__name__
            else:
                if status == 200:
                    return
                if status < 500:
                    raise self._refusal(self.round_trip_route, status)
                reason = f"HTTP {status}"
            time.sleep(0.5)
        raise ServerDied(reason)

    def events(
        self, route: str, body: Data, calls: list[Call], accepted: threading.Event
    ) -> Iterator[Data]:
        """The chunks of a streamed answer. A call that they leave open ends with the reason."""
        reason = "the connection was closed"
        with contextlib.suppress(requests.RequestException, ValueError, AttributeError):
            reply = self.send("POST", route, body, streams=True)
            for call in calls:
                call.stream = reply
            accepted.set()
            if reply.status_code != 200:
                reason = f"HTTP {reply.status_code}: {reply.text}"
            for line in reply.iter_lines(chunk_size=None):
                if line.startswith(b"data: {"):
                    chunk = json.loads(line[5:])
                    if "error" in chunk:
                        reason = f"error: {chunk['error']}"
                    else:
                        yield chunk
        accepted.set()
        for answer in (answer for call in calls for answer in call.answers):
            answer.end = answer.end or self.quoted(reason)

    def quoted(self, words: str) -> str:
        """A server's words for a report: short, and without the key."""
        return (words.replace(self._key, "KEY") if self._key else words)[:200]

    def _refusal(self, route: str, status: int) -> CannotTell:
        advice = f" Give the server and this client the same {self.key_variable}."
        return CannotTell(f"{route} answered {status}.{advice if status in (401, 403) else ''}")

"""The causes that SGLang's words for a rejection allow, each with the limit of these settings."""

import math
import re
from collections.abc import Collection

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.pools.base import EnginePool
from slotsim.backend.sglang.census.pools.pages import PagedPool
from slotsim.backend.sglang.clock import CLOCK
from slotsim.backend.sglang.launch import Server
from slotsim.backend.sglang.sent import Sent
from slotsim.invariants.step import Cause, Excuse

_WORDS: dict[Cause, re.Pattern[str]] = {
    "too-long": re.compile(r"exceeds the maximum allowed length"),
    "no-memory": re.compile(r"Out of memory even after retracting"),
    "queue-full": re.compile(r"request queue is full"),
    "priority": re.compile(r"by a higher priority request|Using priority is disabled"),
    "turn-in-flight": re.compile(r"session already has an active request"),
    "session-closed": re.compile(
        r"session id \w+ does not exist|close was requested for session|Invalid request session id"
    ),
    "logprob-start": re.compile(r"logprob_start_len=\d+ is higher than"),
}
_NO_BACKUP = re.compile(r"Retraction host KV pool exhausted|pressure without a KV backup")
"""A decode server aborts a request that it must retract and has no room to keep."""
_TIMEOUT = re.compile(r"Request (waiting|running) timeout reached")
TIMEOUT_VARIABLES = {
    "waiting": "SGLANG_REQ_WAITING_TIMEOUT",
    "running": "SGLANG_REQ_RUNNING_TIMEOUT",
}
_SPARE_TOKENS = 8
"""SGLang's length checks keep up to this many back, besides a spare page and room for drafts."""


class Excuses:
    def __init__(self, server: Server, pools: Collection[EnginePool], *, is_fork: bool) -> None:
        config = server.config
        paged = [pool for pool in pools if isinstance(pool, PagedPool)]
        drafts = max(pool.lookahead_tokens for pool in paged)
        slack = 2 * max(pool.unit for pool in paged) + 2 * drafts + _SPARE_TOKENS
        slack += int(config.get("num_reserved_decode_tokens", 0))
        room = min(pool.room_tokens for pool in paged)
        longest = min(room, server.scheduler.model_config.context_len) - slack
        self.too_long = (Excuse("too-long", longest),)
        self._possible = [
            *self.too_long,
            Excuse("no-memory", room, slack),
            Excuse("turn-in-flight"),
            Excuse("session-closed"),
            Excuse("logprob-start"),
        ]
        if "max_queued_requests" in config:
            self._possible.append(Excuse("queue-full", int(config["max_queued_requests"])))
        if config.get("enable_priority_scheduling") or config.get(
            "abort_on_priority_when_disabled"
        ):
            self._possible.append(Excuse("priority"))
        on_host = [pool.size * pool.unit for pool in pools if pool.tier == "host"]
        self._no_backup = (Excuse("no-memory", min(on_host, default=0), slack),)
        self._is_fork = is_fork

    def of(self, words: str, request: Sent) -> tuple[Excuse, ...] | None:
        """Words that are new may mean any cause, or a limit of a fork's or a plugin's own."""
        named = [cause for cause, pattern in _WORDS.items() if pattern.search(words)]
        if where := timeout_in(words):
            return _timeouts(where, request)
        if _NO_BACKUP.search(words):
            return self._no_backup
        if self._is_fork and not named:
            return None
        excuses = [each for each in self._possible if not named or each.cause in named]
        session = request.conversation
        if session and session.timeout_ms and (not named or "session-closed" in named):
            excuses.append(_timeout(session.timeout_ms, session.active_ms))
        if not named:
            excuses += [each for where in TIMEOUT_VARIABLES for each in _timeouts(where, request)]
        return tuple(excuses)


def timeout_in(words: str) -> str | None:
    """`waiting` or `running`, if the words speak of such a timeout."""
    found = _TIMEOUT.search(words)
    return found[1] if found else None


def _timeouts(where: str, request: Sent) -> tuple[Excuse, ...]:
    timeout_s = getattr(source.find("environ:envs"), TIMEOUT_VARIABLES[where]).get()
    return (_timeout(1000 * timeout_s, request.sent_ms),) if timeout_s > 0 else ()


def _timeout(timeout_ms: float, since_ms: float) -> Excuse:
    return Excuse("timeout", int(timeout_ms), math.ceil(CLOCK.elapsed_ms - since_ms))

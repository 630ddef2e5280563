"""The causes that SGLang's words for a rejection allow, each with the limit of these settings."""

import re
from collections.abc import Iterable

from slotsim.backend.sglang.census.pools.base import EnginePool
from slotsim.backend.sglang.census.pools.pages import PagedPool
from slotsim.backend.sglang.launch import Server
from slotsim.invariants.step import Cause, Excuse

_WORDS: dict[Cause, re.Pattern[str]] = {
    "too-long": re.compile(r"exceeds the maximum allowed length"),
    "no-memory": re.compile(r"Out of memory even after retracting"),
    "queue-full": re.compile(r"request queue is full"),
    "priority": re.compile(r"by a higher priority request|Using priority is disabled"),
    "turn-in-flight": re.compile(r"session already has an active request"),
    "session-closed": re.compile(r"session id \w+ does not exist|close was requested for session"),
}
_TIMEOUT = re.compile(r"Request \w+ timeout reached")
"""Variables set these, and a scenario does not record them."""
_SPARE_TOKENS = 8
"""SGLang's length checks keep up to this many back, besides a spare page and room for drafts."""


class Excuses:
    def __init__(self, server: Server, pools: Iterable[EnginePool], *, is_fork: bool) -> None:
        config = server.config
        paged = [pool for pool in pools if isinstance(pool, PagedPool)]
        drafts = max(pool.lookahead_tokens for pool in paged)
        slack = 2 * max(pool.unit for pool in paged) + 2 * drafts + _SPARE_TOKENS
        room = min(pool.room_tokens for pool in paged)
        longest = min(room, server.scheduler.model_config.context_len) - slack
        self.too_long = (Excuse("too-long", longest),)
        self._possible = [
            *self.too_long,
            Excuse("no-memory", room, slack),
            Excuse("turn-in-flight"),
            Excuse("session-closed"),
        ]
        if "max_queued_requests" in config:
            self._possible.append(Excuse("queue-full", int(config["max_queued_requests"])))
        if config.get("enable_priority_scheduling") or config.get(
            "abort_on_priority_when_disabled"
        ):
            self._possible.append(Excuse("priority"))
        self._is_fork = is_fork

    def of(self, words: str) -> tuple[Excuse, ...] | None:
        """Words that are new may mean any cause, or a limit of a fork's or a plugin's own."""
        named = [cause for cause, pattern in _WORDS.items() if pattern.search(words)]
        if _TIMEOUT.search(words) or (self._is_fork and not named):
            return None
        return tuple(each for each in self._possible if not named or each.cause in named)

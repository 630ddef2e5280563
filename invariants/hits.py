"""A request takes from the cache only what it may: under its own salt, and before its logprobs.

The slots of a forbidden hit hold the right hashes, so no census shows it. The engine's count of
cached tokens does, beside what the clients have sent.
"""

from dataclasses import dataclass

from slotsim.scenarios.events import Submit
from slotsim.tokens import continuation

_OVERSHOOT_TOKENS = 256
"""More than forwards can run past the end of an answer."""


@dataclass(frozen=True, slots=True)
class _Source:
    """A request whose tokens the cache may have."""

    submit: Submit
    prompt: tuple[int, ...]
    is_open_ended: bool
    """A streaming session may begin with this turn, and go on with anything."""

    def covers(self, tokens: tuple[int, ...]) -> bool:
        shared = min(len(tokens), len(self.prompt))
        if tokens[:shared] != self.prompt[:shared]:
            return False
        rest = tokens[shared:]
        if self.is_open_ended or not rest:
            return True
        is_near = len(rest) <= self.submit.generate + _OVERSHOOT_TOKENS
        return is_near and rest == continuation(self.prompt, len(rest))


class Hits:
    def __init__(self) -> None:
        self._cached: dict[str | None, list[_Source]] = {}
        """By the salt under which each may be cached."""
        self._skipped: list[_Source] = []
        self._sessions: dict[str, tuple[set[str | None], list[_Source]]] = {}
        """The salts and the turns of each streaming session."""

    def see(self, submit: Submit, prompt: tuple[int, ...], *, is_streaming_turn: bool) -> None:
        source = _Source(submit, prompt, is_streaming_turn)
        if is_streaming_turn and submit.session is not None:
            # The turns share their slots, so any of them may be cached under the salt of any.
            salts, turns = self._sessions.setdefault(submit.session, (set(), []))
            if submit.cache_salt not in salts:
                salts.add(submit.cache_salt)
                self._cached.setdefault(submit.cache_salt, []).extend(turns)
            turns.append(source)
            for salt in salts:
                self._cached[salt].append(source)
        elif submit.skip_insert and submit.session is None:
            self._skipped.append(source)
        else:
            self._cached.setdefault(submit.cache_salt, []).append(source)

    def problem_with(self, submit: Submit, hit: tuple[int, ...]) -> str | None:
        """`hit` is the start of its prompt, which the engine did not compute for it."""
        took = f"took {len(hit):,} token{'s' * (len(hit) != 1)} from the cache"
        if submit.logprob_start is not None and len(hit) > submit.logprob_start:
            return f"{took}, but needs logprobs from position {submit.logprob_start:,}"
        others = [each for salt, each in self._cached.items() if salt != submit.cache_salt]
        if not hit or not (others or self._skipped):
            return None
        if _sender(self._cached.get(submit.cache_salt, []), submit, hit):
            return None
        if sender := _sender(self._skipped, submit, hit):
            return f"{took} that only request {sender.id} had sent, with skip_insert"
        for sources in others:
            if sender := _sender(sources, submit, hit):
                theirs, ours = _salt_of(sender), _salt_of(submit)
                return f"has {ours}, but {took} that request {sender.id} had sent with {theirs}"
        return None


def _sender(sources: list[_Source], taker: Submit, hit: tuple[int, ...]) -> Submit | None:
    found = (each for each in reversed(sources) if each.submit is not taker and each.covers(hit))
    return next((each.submit for each in found), None)


def _salt_of(submit: Submit) -> str:
    return "no salt" if submit.cache_salt is None else f'the salt "{submit.cache_salt}"'

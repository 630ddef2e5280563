"""Events that make an inner fault visible.

A saved scenario ends where slotsim first objects. The harm may reach a client only much later.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from slotsim.scenarios.events import Close, Event, Finish, Open, Pause, Resume, Submit
from slotsim.scenarios.prompts import format_tokens
from slotsim.scenarios.scenario import Scenario
from slotsim.sim.confirm.prompts import exchanges_of
from slotsim.sim.confirm.rehearsal import Rehearsal
from slotsim.tokens import TOKEN_LIMIT

_FRESH = TOKEN_LIMIT - 1000
"""No drawn prompt has tokens from here on."""
_ANSWER_TOKENS, _MOST_REQUESTS, _SPARE_PAGES = 8, 16, 2
_AGAIN = "each prompt is sent again with more after it, to read what was cached"


class Probe(NamedTuple):
    words: str
    events: Callable[[Scenario], list[Event]]

    def added_to(self, scenario: Scenario) -> Scenario:
        return replace(scenario, events=(*scenario.events, *self.events(scenario)))


NO_PROBE = Probe("", lambda _: [])
HITS = Probe(f"afterwards {_AGAIN}", lambda scenario: [*_drain(scenario), *_hits(scenario)])


def reuse(rehearsal: Rehearsal, page_tokens: int) -> Probe:
    """A slot with two owners shows only once the second has written to it."""
    free = rehearsal.free_ids
    if rehearsal.finding and rehearsal.finding.pool == "mamba":
        prompts = [f"{_FRESH + 2 + at}" for at in range(min(free.get("mamba", 0), _MOST_REQUESTS))]
    else:
        pages = min((free[name] for name in ("kv", "swa") if name in free), default=0)
        spare_tokens = _SPARE_PAGES * page_tokens + 2 * _ANSWER_TOKENS
        prompts = [f"{_FRESH + 2}*{max(pages * page_tokens - spare_tokens, 1)}"]
    fillers = [Submit(f"filler {index}", prompt, 1) for index, prompt in enumerate(prompts, 1)]
    return Probe(
        f"afterwards other requests use up the free list, and {_AGAIN}",
        lambda scenario: [*_drain(scenario), *_in_turn(fillers), *_hits(scenario)],
    )


def _drain(scenario: Scenario) -> Iterator[Event]:
    pauses = [event for event in scenario.events if isinstance(event, Pause | Resume)]
    if pauses and isinstance(pauses[-1], Pause):
        yield Resume()
    yield from (Finish(event.id) for event in scenario.events if isinstance(event, Submit))


def _hits(scenario: Scenario) -> list[Event]:
    """A further turn of each open session, and then each prompt with its answer."""
    last = {each.session: each for each in scenario.events if isinstance(each, Open | Close)}
    sessions = [name for name, event in last.items() if isinstance(event, Open)]
    turns = [Submit(f"{name} goes on", f"{_FRESH}*2", _ANSWER_TOKENS, name) for name in sessions]
    again = [
        Submit(
            f"{name} again",
            format_tokens((*each.context, *each.answer, _FRESH + 1, _FRESH)),
            _ANSWER_TOKENS,
            cache_salt=each.submit.cache_salt,
        )
        for name, each in exchanges_of(scenario.events, {}).items()
    ]
    return [*_in_turn(turns), *map(Close, sessions), *_in_turn(again[-_MOST_REQUESTS:])]


def _in_turn(submits: list[Submit]) -> list[Event]:
    return [event for submit in submits for event in (submit, Finish(submit.id))]

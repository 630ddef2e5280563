"""Scenarios that are like a finding's and may be clean. The nearer, the more one rules out."""

from collections.abc import Iterator

from msgspec.structs import replace

from slotsim.scenarios import events
from slotsim.scenarios.events import Event, Submit
from slotsim.scenarios.prompts import format_tokens
from slotsim.scenarios.scenario import Scenario

_INTERRUPTIONS = {
    "an abort": (events.Abort, events.AbortAll),
    "a pause": (events.Pause, events.Resume),
    "a flush": (events.Flush,),
}


def controls_of(scenario: Scenario, *, has_finding: bool) -> Iterator[tuple[str, Scenario]]:
    """Each with its description, nearest first. All have the same settings, to share a server.

    Where slotsim finds nothing, it cannot tell which near one would lack the server's fault.
    """
    own, seen = list(scenario.events), {scenario.events}
    for words, changed in [*(_near(own) if has_finding else ()), *_far(own)]:
        if tuple(changed) not in seen:
            seen.add(tuple(changed))
            yield words, replace(scenario, events=tuple(changed))


def _near(own: list[Event]) -> Iterator[tuple[str, list[Event]]]:
    for words, kinds in _INTERRUPTIONS.items():
        yield f"the same without {words}", [each for each in own if not isinstance(each, kinds)]
    outside = [each for each in own if not isinstance(each, events.Open | events.Close)]
    yield "the same outside any session", [_changed(each, session=None) for each in outside]
    in_turn: list[Event] = [each for each in _cold(own) if not isinstance(each, events.Flush)]
    yield "the same prompts, one at a time", in_turn


def _far(own: list[Event]) -> Iterator[tuple[str, list[Event]]]:
    cold = _cold(own)
    yield "the same prompts, each on a cold cache", cold
    for words, share in (("three quarters", 0.75), ("half", 0.5), ("an eighth", 0.125)):
        yield f"{words} of each prompt, on a cold cache", [_cut(each, share) for each in cold]
    least = [_changed(_cut(each, 0), generate=2, n=1, logprob_start=None) for each in cold]
    yield "the first token of each prompt, on a cold cache", least


def _cold(own: list[Event]) -> list[Event]:
    cold: list[Event] = []
    for each in (each for each in own if isinstance(each, Submit)):
        cold += [events.Flush(), replace(each, session=None, at=None), events.Finish(each.id)]
    return cold[1:]


def _changed(event: Event, **fields: object) -> Event:
    return replace(event, **fields) if isinstance(event, Submit) else event


def _cut(event: Event, share: float) -> Event:
    tokens = event.tokens if isinstance(event, Submit) else ()
    return _changed(event, prompt=format_tokens(tokens[: max(int(len(tokens) * share), 1)]))

"""Hold a scenario's events against each other: each name is given once, and each use has one."""

from slotsim.errors import ScenarioError, suggest
from slotsim.scenarios import limits
from slotsim.scenarios.events import Event, Open, Submit


def check_names(events: tuple[Event, ...]) -> None:
    _check_references(events, _request_ids(events))
    _check_sessions(events)


def _request_ids(events: tuple[Event, ...]) -> set[str]:
    requests: set[str] = set()
    taken: dict[str, str] = {}
    token_count = 0
    for index, event in enumerate(events):
        if not isinstance(event, Submit):
            continue
        if event.id in requests:
            message = f"request {event.id!r} is submitted twice. Give each its own id."
            raise ScenarioError(message, ("events", index, "id"))
        requests.add(event.id)
        for name in {event.id, *event.names}:
            if taken.setdefault(name, event.id) != event.id:
                message = (
                    f"the ids {taken[name]!r} and {event.id!r} clash, since the samples of a "
                    "request with n are named ID#1, ID#2 and so on. Rename one."
                )
                raise ScenarioError(message, ("events", index, "id"))
        token_count += event.token_count
        if len(taken) > 2 * limits.MAX_EVENTS:
            message = f"the limit is {2 * limits.MAX_EVENTS:,} requests and samples. Use fewer."
            raise ScenarioError(message, ("events", index))
        if token_count > limits.MAX_SCENARIO_TOKENS:
            message = f"the limit is {limits.MAX_SCENARIO_TOKENS:,} tokens in all. Use fewer."
            raise ScenarioError(message, ("events", index))
    return requests


def _check_references(events: tuple[Event, ...], requests: set[str]) -> None:
    sessions = {event.session for event in events if isinstance(event, Open)}
    for index, event in enumerate(events):
        request, session = getattr(event, "id", None), getattr(event, "session", None)
        if request is not None and request not in requests:
            advice = suggest(request, requests) if requests else "Add a submit event for it."
            message = f"no event submits request {request!r}. {advice}"
            raise ScenarioError(message, ("events", index, "id"))
        if session is not None and session not in sessions:
            advice = suggest(session, sessions) if sessions else "Add an open event for it."
            message = f"no event opens session {session!r}. {advice}"
            raise ScenarioError(message, ("events", index, "session"))


def _check_sessions(events: tuple[Event, ...]) -> None:
    streams: dict[str, bool] = {}
    for index, event in enumerate(events):
        if not isinstance(event, Open):
            continue
        if streams.setdefault(event.session, event.streaming) != event.streaming:
            message = f"session {event.session!r} is both streaming and plain. Use two names."
            raise ScenarioError(message, ("events", index, "session"))

"""A request is answered with an error only for a cause that the scenario gives.

The backend says which causes the engine's words allow. Whether one holds follows from what the
clients have sent and been sent, so an engine that has lost track of its own state is caught.
"""

from collections import Counter
from dataclasses import dataclass

from slotsim.errors import SlotsimError, suggest
from slotsim.invariants.step import Excuse, Output
from slotsim.invariants.violation import Violation
from slotsim.scenarios.events import Close, Message, Open, Submit
from slotsim.scenarios.prompts import prompt_length

_UNFOUNDED = {
    "too-long": "it has at most {tokens:,} tokens, and {limit:,} fit",
    "no-memory": "all requests so far have at most {all_tokens:,} tokens, and {limit:,} fit",
    "queue-full": "at most {others:,} others were unanswered, and {limit:,} may queue",
    "priority": "no request has a priority",
    "turn-in-flight": "every other turn of its session had been answered",
    "session-closed": "its session was open",
    "logprob-start": "it asked for no logprobs past the end of its prompt",
    "timeout": "at most {slack:,} ms had passed, and the timeout is {limit:,}",
    "transfer": "no write or look-up had failed for it, and it had not timed out",
}


@dataclass(slots=True)
class _Unanswered:
    session: str | None
    tokens: int
    """With its whole answer, and all of its session's earlier turns."""
    number: int
    """How many were sent before it."""
    overlaps_a_turn: bool
    was_in_open_session: bool
    scores_past_its_prompt: bool


class Rejections:
    def __init__(self) -> None:
        self._unanswered: dict[str, _Unanswered] = {}
        self._session_tokens: dict[str | None, int] = {}
        self._turn_counts: Counter[str | None] = Counter()
        """Of the unanswered ones, by session."""
        self._crowds: list[int] = []
        """For each request in turn, how many others were unanswered when it was sent."""
        self._opened: set[str] = set()
        self._closed: set[str] = set()
        """An engine may put a close off, so such a session may be closed even if opened again."""
        self._plain: set[str | None] = set()
        """The sessions whose turns may overlap, each with its own copy of the history."""
        self._all_tokens = 0
        self._has_priorities = False

    def see(self, message: Message) -> None:
        if isinstance(message, Open):
            self._opened.add(message.session)
            if not message.streaming:
                self._plain.add(message.session)
        elif isinstance(message, Close):
            self._closed.add(message.session)
        elif isinstance(message, Submit):
            for sample in message.samples:
                self._submit(sample)

    def check(self, output: Output) -> list[Violation]:
        request = self._unanswered.pop(output.request, None) if output.end else None
        if request is None:
            return []
        self._turn_counts[request.session] -= 1
        if output.end != "rejected" or output.excuses is None:
            return []
        if any(self._holds(excuse, request) for excuse in output.excuses):
            return []
        why_not = "the scenario gives no cause for that"
        if len(output.excuses) == 1:
            why_not = _UNFOUNDED[output.excuses[0].cause].format(
                tokens=request.tokens,
                all_tokens=self._all_tokens,
                others=max(self._crowds[request.number :]),
                limit=output.excuses[0].limit,
                slack=output.excuses[0].slack,
            )
        message = f'request {output.request} was rejected with "{output.reason}", but {why_not}'
        return [Violation("content", None, (), message, requests=(output.request,))]

    def _submit(self, submit: Submit) -> None:
        length, session = prompt_length(submit.prompt), submit.session
        tokens = own_tokens = length + submit.generate
        self._has_priorities |= submit.priority is not None
        if session is not None:
            tokens = self._session_tokens[session] = self._session_tokens.get(session, 0) + tokens
        is_plain = session in self._plain
        self._all_tokens += tokens if is_plain else own_tokens
        new = _Unanswered(
            session,
            tokens,
            len(self._crowds),
            overlaps_a_turn=session is not None and not is_plain and self._turn_counts[session] > 0,
            was_in_open_session=session in self._opened,
            scores_past_its_prompt=(submit.logprob_start or 0) > length,
        )
        self._crowds.append(len(self._unanswered))
        self._turn_counts[session] += 1
        self._unanswered[submit.id] = new

    def _holds(self, excuse: Excuse, request: _Unanswered) -> bool:
        match excuse.cause:
            case "too-long":
                return request.tokens > excuse.limit
            case "no-memory":
                return self._all_tokens + len(self._crowds) * excuse.slack > excuse.limit
            case "queue-full":
                later = range(request.number, len(self._crowds))
                return any(self._crowds[number] >= excuse.limit for number in later)
            case "priority":
                return self._has_priorities
            case "turn-in-flight":
                return request.overlaps_a_turn
            case "session-closed":
                is_open = request.was_in_open_session and request.session not in self._closed
                return request.session is not None and not is_open
            case "logprob-start":
                return request.scores_past_its_prompt
            case "timeout":
                return excuse.slack >= excuse.limit
            case "transfer":
                return excuse.limit > 0
        advice = suggest(str(excuse.cause), _UNFOUNDED)
        raise SlotsimError(f"the backend gave the unknown excuse {excuse.cause!r}. {advice}")

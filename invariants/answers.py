"""All the clients' answers, and what one client's message promises about another's."""

from dataclasses import dataclass

from slotsim.errors import SlotsimError
from slotsim.invariants.hits import Hits
from slotsim.invariants.outputs import Answer
from slotsim.invariants.step import Output
from slotsim.invariants.violation import Violation
from slotsim.scenarios.events import AbortAll, Message, Open, Pause, Resume, Submit


@dataclass(slots=True)
class _PlainSession:
    history: tuple[int, ...] = ()
    """The prompt and the answer of the turn that finished last."""


class Answers:
    def __init__(self) -> None:
        self._answers: dict[str, Answer] = {}
        self._hits = Hits()
        self._sessions: dict[str | None, _PlainSession] = {}
        self._session_of: dict[str, _PlainSession] = {}
        """By unanswered turn, since a session of the same name may have been opened again."""
        self._unanswered: dict[str, bool] = {}
        """Whether each is one that a front end or a router may still have to send."""
        self._held: set[str] | None = None
        """During a pause, those sent since it began. A front end may hold them back."""

    @property
    def unanswered_count(self) -> int:
        return len(self._unanswered)

    def see(self, message: Message) -> None:
        match message:
            case Submit():
                for sample in message.samples:
                    self._submit(sample)
                    self._unanswered[sample.id] = message.n > 1 or message.side is not None
            case Pause(side="prefill") | Resume(side="prefill") | AbortAll(side="prefill"):
                return  # Answers come from the decode server.
            case Open(streaming=False):
                self._sessions[message.session] = _PlainSession()
            case Pause() if self._held is None:
                self._held = set()
            case Resume():
                self._held = None
            case AbortAll():
                for name, is_sample in self._unanswered.items():
                    answer = self._answers[name]
                    if answer.token_count or not (is_sample or name in (self._held or ())):
                        answer.abort()

    def check(self, output: Output) -> list[Violation]:
        answer = self._answers.get(output.request)
        if answer is None:
            raise SlotsimError(f"the backend answered {output.request!r}, which was never sent.")
        found = answer.check(output)
        # A streaming turn goes on from its session's own slots, which is no hit.
        if output.cached_tokens and answer.is_whole and not found:
            problem = self._hits.problem_with(answer.submit, answer.prompt[: output.cached_tokens])
            found = answer.violations(problem)
        if output.end:
            self._unanswered.pop(output.request, None)
            session = self._session_of.pop(output.request, None)
            if session is not None and output.end in ("length", "stop"):
                session.history = answer.transcript()
        return found

    def identify(self, hashed: int) -> str:
        """Whose hash this is, for a report."""
        if hashed == 0:
            return "an empty one"
        for request, answer in reversed(self._answers.items()):
            if depth := answer.depth_of(hashed):
                return f"that of depth {depth} of request {request}"
        return "one that no request's tokens give"

    def _submit(self, submit: Submit) -> None:
        if session := self._sessions.get(submit.session):
            self._session_of[submit.id] = session
        answer = self._answers[submit.id] = Answer(submit, session.history if session else None)
        self._hits.see(submit, answer.prompt, is_streaming_turn=not answer.is_whole)
        if self._held is not None:
            self._held.add(submit.id)

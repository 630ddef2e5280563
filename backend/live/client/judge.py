"""Say whether a client can see the fault: its plan shows a symptom, and its control shows none."""

import contextlib
import dataclasses
from collections.abc import Callable

from slotsim.backend.live.client.player import Player
from slotsim.backend.live.client.wire import Call, CannotTell, Data, ServerDied, Wire

EXACT_MARGIN, ROUNDED_MARGIN = 0.02, 1.0
"""A token is wrong only if its logprob is this far below the best: in float32, and otherwise.
Batching changes a GPU's rounding, which can swap tokens that are nearly tied."""
IDLE_ROUNDS = 5


@dataclasses.dataclass
class Symptom:
    kind: str
    """dead-server, unanswered or wrong-tokens."""
    text: str


@dataclasses.dataclass
class Verdict:
    symptom: Symptom | None = None
    """It is one that the fault can cause, and the control was clean."""
    other_symptom: Symptom | None = None
    """One that it cannot cause."""
    control_symptom: Symptom | None = None
    attempt: int = 0
    """The one that was played last."""
    plays: int = 0
    notes: list[str] = dataclasses.field(default_factory=list)
    """What could not be checked, or did not go as planned."""


class Judge:
    def __init__(self, wire: Wire, case: Data, say: Callable[[str], None]) -> None:
        self._wire, self._case, self._say = wire, case, say
        self._verdict, self._margin = Verdict(), ROUNDED_MARGIN
        self._compared_count = 0

    def verdict(self) -> Verdict:
        try:
            self._check_settings()
            for index, attempt in enumerate(self._case["attempts"]):
                self._verdict.attempt = index
                if self._is_decided_by(attempt):
                    break
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise CannotTell(f"the server's reply is not this engine's ({error!r}).") from error
        return self._verdict

    def _check_settings(self) -> None:
        try:
            self._wire.round_trip()
            settings, wanted = self._wire.settings(), self._case["settings"]
        except ServerDied as error:
            raise CannotTell(f"no server answers at {self._wire.url} ({error}).") from None
        reported = [key for key in wanted if key in settings]
        if wanted and not reported:
            raise CannotTell("the server reports none of this engine's arguments.")
        if wrong := [key for key in reported if settings[key] != wanted[key]]:
            words = "; ".join(f"{key} is {settings[key]!r}, not {wanted[key]!r}" for key in wrong)
            raise CannotTell(f"the server has other arguments: {words}.")
        for key in sorted(wanted.keys() - reported):
            self._note(f"the server does not report {key}, so that was not checked")
        if str(settings.get("dtype")).endswith("float32") and not self._case["is_lossy"]:
            self._margin = EXACT_MARGIN

    def _is_decided_by(self, attempt: Data) -> bool:
        """The control goes first, since the fault may leave no server for it."""
        verdict, plan, timings = self._verdict, attempt["plan"], attempt["timings"]
        if not self._is_clean(attempt["control"], timings[0]):
            return True
        for timing in timings:
            verdict.plays += 1
            self._say(f"playing try {verdict.plays}: {plan['title']}")
            symptom = self._play(plan, timing)
            if symptom and symptom.kind == "wrong-tokens" and self._margin != EXACT_MARGIN:
                self._say("playing it again, since rounding could have done that once")
                symptom = self._play(plan, timing | {"seed": timing["seed"] + len(timings)})
            if symptom is None:
                continue
            is_dead = symptom.kind == "dead-server"
            if symptom.kind in self._case["symptoms"]:
                # A later try has other tokens and another pace, which need their own control.
                if is_dead or timing is timings[0] or self._is_clean(attempt["control"], timing):
                    verdict.symptom = symptom
                return True
            verdict.other_symptom = symptom
            if is_dead:
                return True
        return False

    def _is_clean(self, control: Data, timing: Data) -> bool:
        self._say(f"playing the control: {control['title']}")
        notes, self._compared_count = list(self._verdict.notes), 0
        self._verdict.control_symptom = self._play(control, timing)
        if not (self._verdict.control_symptom or self._compared_count):
            why = "".join(f": {note}" for note in self._verdict.notes[-1:])
            raise CannotTell(f"not one answer of the control could be checked{why}.")
        self._verdict.notes = notes
        return self._verdict.control_symptom is None

    def _play(self, plan: Data, timing: Data) -> Symptom | None:
        player = Player(self._wire, plan, timing)
        try:
            player.flush()
        except ServerDied:
            raise CannotTell("the server died between two plays.") from None
        try:
            player.play()
            symptom = self._unanswered(player)
            for _ in range(IDLE_ROUNDS):  # An engine checks its own pools while it is idle.
                self._wire.round_trip()
            return symptom or self._wrong_tokens(player)
        except ServerDied:
            return Symptom("dead-server", "the server died")
        except BaseException:
            with contextlib.suppress(CannotTell, ServerDied):
                player.let_go()
            raise
        finally:
            if player.has_guessed_a_round:
                self._note("the server could not be slowed, so a message may have missed its round")

    def _unanswered(self, player: Player) -> Symptom | None:
        while not player.wait_for(player.calls.values()):
            waiting = {name: call for name, call in player.calls.items() if not call.has_ended}
            if waiting and self._is_stuck(player, list(waiting.values())[-1]):
                for call in waiting.values():
                    self._wire.abort(call)
                names = " and ".join(map(repr, waiting))
                return Symptom("unanswered", f"the server runs on, but never answers {names}")
        return None

    def _is_stuck(self, player: Player, call: Call) -> bool:
        """The reply to an abort queues behind any tokens that were merely slow to arrive."""
        token_counts = [len(answer.tokens) for answer in call.answers]
        self._wire.abort_with_reply(call)
        if not player.wait_for([call]):
            # The server has lost the request, or its replies are held up. Another will tell.
            other = Call({"generate": 1}, call.context[:1])
            player.start([other])
            if not player.wait_for([other]):
                raise CannotTell("the server answers neither an abort nor a new request.")
        return not call.is_served and token_counts == [len(each.tokens) for each in call.answers]

    def _wrong_tokens(self, player: Player) -> Symptom | None:
        for name, call in player.calls.items():
            limit = call.options["generate"]
            for answer in call.answers:
                count, length = len(answer.tokens), answer.context_length
                if count > limit:
                    words = f"{name!r} asked for at most {limit} tokens and got {count}"
                    return Symptom("wrong-tokens", words)
                if answer.end == "length" and count < limit:  # A small pool may rightly do that.
                    self._note(f"{name!r} was ended after {count} of its {limit} tokens")
                if answer.end not in ("length", "stop", "abort"):
                    self._note(f"{name!r} was not served ({answer.end})")
                elif not count:
                    continue
                elif length != len(call.context):
                    self._note(f"{name!r} followed {length} tokens, not {len(call.context)}")
                elif right := self._cold_answer(player, name, call.context, answer.tokens):
                    words = f"{name!r} got {answer.tokens}, and on a cold cache it gets {right}"
                    return Symptom("wrong-tokens", words)
        return None

    def _cold_answer(
        self, player: Player, name: str, context: list[int], tokens: list[int]
    ) -> list[int] | None:
        """What the context gets alone on an empty cache, if these tokens are clearly not that."""
        player.flush()
        alone = Call({"generate": len(tokens)}, context)
        player.start([alone])
        if not player.wait_for([alone]):
            self._wire.abort(alone)
        if not (right := alone.answers[0].tokens):
            self._note(f"{name!r} got no answer on a cold cache, so its tokens were not checked")
            return None
        self._compared_count += 1
        pairs = enumerate(zip(tokens, right, strict=False))
        at = next((index for index, (got, wanted) in pairs if got != wanted), None)
        if at is None:
            return None
        player.flush()
        logprobs = self._wire.next_logprobs(context + tokens[:at])
        least = min(logprobs.values())
        gap = logprobs.get(right[at], least) - logprobs.get(tokens[at], least)
        return right if gap > self._margin else None

    def _note(self, words: str) -> None:
        if words not in self._verdict.notes:
            self._verdict.notes.append(words)

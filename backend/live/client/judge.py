"""Say whether a client can see the fault: its plan shows a symptom, and its control shows none."""

import contextlib
import dataclasses
from collections.abc import Callable

from slotsim.backend.live.client.player import Player
from slotsim.backend.live.client.wire import Call, CannotTell, Data, ServerDied, Wire

EXACT_MARGIN, ROUNDED_MARGIN = 0.02, 1.0
"""A token is wrong only if its logprob is this far below the best: in float32, and otherwise.
Batching changes a GPU's rounding, which can swap tokens that are nearly tied."""
IDLE_TURNS = 5


@dataclasses.dataclass
class Symptom:
    kind: str
    """dead-server, unanswered or wrong-tokens."""
    text: str


@dataclasses.dataclass
class Verdict:
    symptom: Symptom | None = None
    control_symptom: Symptom | None = None
    attempt: int = 0
    """The one that was played last."""
    plays: int = 0
    rejected: dict[str, str] = dataclasses.field(default_factory=dict)
    """The requests of the last play that were answered with an error."""


def judge(wire: Wire, case: Data, say: Callable[[str], None]) -> Verdict:
    """Each control goes first, since the fault may leave no server for it."""
    is_exact = _check_settings(wire, case["settings"]) and not case["is_lossy"]
    margin = EXACT_MARGIN if is_exact else ROUNDED_MARGIN
    verdict = Verdict()

    def play(plan: Data, timing: Data) -> Symptom | None:
        player = Player(wire, plan, timing)
        symptom = _play(wire, player, margin)
        ends = {name: str(call.answers[0].end) for name, call in player.calls.items()}
        rejected = {name: end for name, end in ends.items() if end.startswith(("error", "HTTP"))}
        if len(rejected) == len(ends) and not symptom and plan is attempt["control"]:
            raise CannotTell(f"the server rejected every request: {rejected.popitem()[1]}")
        verdict.rejected = rejected
        return symptom

    for verdict.attempt, attempt in enumerate(case["attempts"]):
        say(f"playing the control: {attempt['control']['title']}")
        verdict.control_symptom = play(attempt["control"], attempt["timings"][0])
        if verdict.control_symptom:
            break
        for timing in attempt["timings"]:
            verdict.plays += 1
            say(f"playing try {verdict.plays}: {attempt['plan']['title']}")
            symptom = play(attempt["plan"], timing)
            if symptom and symptom.kind == "wrong-tokens" and not is_exact:
                say("playing it again, since rounding could have done that once")
                symptom = play(attempt["plan"], timing | {"seed": 99})
            if symptom:
                verdict.symptom = symptom
                return verdict
    return verdict


def _check_settings(wire: Wire, wanted: Data) -> bool:
    """Refuse a server with other arguments. Say whether it computes in float32."""
    try:
        wire.round_trip()
        settings = wire.settings()
    except ServerDied:
        raise CannotTell(f"no server answers at {wire.url}.") from None
    except (ValueError, KeyError, TypeError):
        raise CannotTell(f"what answers at {wire.url} is not this engine's server.") from None
    wrong = [
        f"{key} is {settings.get(key)!r}, not {value!r}"
        for key, value in wanted.items()
        if settings.get(key) != value
    ]
    if wrong:
        raise CannotTell(f"the server has other arguments: {'; '.join(wrong)}.")
    return str(settings.get("dtype")).endswith("float32")


def _play(wire: Wire, player: Player, margin: float) -> Symptom | None:
    try:
        player.flush()
    except ServerDied:
        raise CannotTell("the server died between two plays.") from None
    try:
        player.play()
        symptom = _unanswered(wire, player)
        for _ in range(IDLE_TURNS):  # An engine checks its own pools while it is idle.
            wire.round_trip()
        return symptom or _wrong_tokens(wire, player, margin)
    except ServerDied:
        return Symptom("dead-server", "the server died")
    except BaseException:
        with contextlib.suppress(CannotTell, ServerDied):
            player.let_go()
        raise


def _unanswered(wire: Wire, player: Player) -> Symptom | None:
    while not player.wait_for(player.calls.values()):
        waiting = {name: call for name, call in player.calls.items() if not call.has_ended}
        *others, last = waiting.values()
        before = [len(answer.tokens) for answer in last.answers]
        # The reply to an abort queues behind any tokens that were merely slow to arrive.
        wire.abort(last)
        player.wait_for([last])
        if not last.is_served and before == [len(answer.tokens) for answer in last.answers]:
            for call in others:
                wire.abort(call)
            names = " and ".join(map(repr, waiting))
            return Symptom("unanswered", f"the server runs on, but never answers {names}")
    return None


def _wrong_tokens(wire: Wire, player: Player, margin: float) -> Symptom | None:
    for name, call in list(player.calls.items()):
        limit = call.options["generate"]
        for answer in call.answers:
            if len(answer.tokens) > limit:
                words = f"{name!r} asked for at most {limit} tokens and got {len(answer.tokens)}"
                return Symptom("wrong-tokens", words)
            if answer.tokens and answer.context_length == len(call.context):
                right = _cold_answer(wire, player, call.context, answer.tokens, margin)
                if right:
                    words = f"{name!r} got {answer.tokens}, and on a cold cache it gets {right}"
                    return Symptom("wrong-tokens", words)
    return None


def _cold_answer(
    wire: Wire, player: Player, context: list[int], tokens: list[int], margin: float
) -> list[int] | None:
    """What the context gets alone on an empty cache, if these tokens are clearly not that."""
    player.flush()
    alone = Call({"generate": len(tokens)}, context)
    player.start([alone])
    if not player.wait_for([alone]):
        wire.abort(alone)
    right = alone.answers[0].tokens
    pairs = enumerate(zip(tokens, right, strict=False))
    at = next((index for index, (got, wanted) in pairs if got != wanted), None)
    if at is None:
        return None
    player.flush()
    logprobs = wire.next_logprobs(context + tokens[:at])
    least = min(logprobs.values())
    is_clear = logprobs.get(right[at], least) - logprobs.get(tokens[at], least) > margin
    return right if is_clear else None

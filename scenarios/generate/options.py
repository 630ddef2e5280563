"""Draw what clients add to their requests and sessions, and the server's timeouts."""

from msgspec.structs import replace

from slotsim.scenarios.events import Abort, Flush, Open, Pause, Submit
from slotsim.scenarios.generate.configs import draft_in
from slotsim.scenarios.generate.dice import Dice
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.options import OF_OPERATORS, OPTIONS, TIMEOUTS
from slotsim.scenarios.prompts import prompt_length
from slotsim.scenarios.settings import Sim
from slotsim.tokens import OUTPUT_TOKENS

_SWARM_PERCENT = 9
"""How many scenarios in 100 have each option. With this, about half have none."""
_FAVOURED_PERCENT = 85
_OPERATOR_PERCENT = 35
_TIMEOUT_PERCENT = 6
_TIMEOUTS_MS = (50.0, 5.0, 20.0, 200.0)
"""From about one forward to a long answer."""
_SESSION_TIMEOUTS_MS = (1000.0, 10.0, 200.0)
_SALTS = ("a", "b")


class Options:
    """One scenario's options. Each goes on only some requests, so that batches are mixed."""

    def __init__(self, dice: Dice, space: Space, *, has_streaming_sessions: bool) -> None:
        self._dice = dice
        self._percents: dict[str, int] = {}
        for name in (name for name in OPTIONS if name in space.options):
            # Only a scenario with sessions has a use for their timeouts.
            usual = 30 if name == "timeout_ms" else _SWARM_PERCENT
            if dice.chance(_FAVOURED_PERCENT if name in space.favoured else usual):
                self._percents[name] = dice.pick((50, 25, 80))
        # These go on events that are rare already.
        self._percents |= {
            name: _OPERATOR_PERCENT for name in OF_OPERATORS if name in space.options
        }
        self.has_plain_sessions = "streaming=false" in self._percents
        self._has_streaming_sessions = has_streaming_sessions

    def on_submit(self, submit: Submit) -> Submit:
        dice = self._dice
        if self._now("generate=0"):
            submit = replace(submit, generate=0)
        if self._now("ignore_eos"):
            stop = submit.stop or ((dice.pick(OUTPUT_TOKENS),) if dice.chance(70) else ())
            submit = replace(submit, ignore_eos=True, stop=stop)
        if self._now("cache_salt"):
            submit = replace(submit, cache_salt=dice.pick(_SALTS))
        if self._now("logprob_start"):
            length = prompt_length(submit.prompt)
            starts = (0, length, length - 1, length // 2, dice.between(0, length + 1))
            submit = replace(submit, logprob_start=dice.pick(starts))
        if submit.session is None and self._now("skip_insert"):
            submit = replace(submit, skip_insert=True)
        if submit.session is None and self._now("n"):
            submit = replace(submit, n=dice.pick((2, 2, 3, 4)))
        return submit

    def open(self, session: str) -> Open:
        is_streaming = self._has_streaming_sessions and not self._now("streaming=false")
        timeout_ms = self._dice.pick(_SESSION_TIMEOUTS_MS) if self._now("timeout_ms") else None
        return Open(session, is_streaming, timeout_ms)

    def abort(self, request: str) -> Abort:
        return Abort(request, in_forward=self._now("in_forward"))

    def flush(self) -> Flush:
        return Flush(preempt=self._now("preempt"), keep_host=self._now("keep_host"))

    def pause(self) -> Pause:
        pause = Pause(self._dice.pick(("retract", "in_place")), sleep=self._now("sleep"))
        if self._now("running"):
            pause = replace(pause, running=self._dice.pick(("abort", "wait")))
        return replace(pause, keep_host=self._now("pause keep_host"))

    def _now(self, name: str) -> bool:
        return name in self._percents and self._dice.chance(self._percents[name])


def with_drawn_timeouts(dice: Dice, space: Space, sim: Sim) -> Sim:
    draft = draft_in(dice, space)
    for key in TIMEOUTS:
        draft.sometimes(key, _TIMEOUT_PERCENT, _TIMEOUTS_MS)
    return replace(sim, **{key: draft.values[key] for key in TIMEOUTS if key in draft.values})

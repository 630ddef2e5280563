"""The events that are drawn so far, who is live after them, and the next request to send."""

from collections.abc import Iterable

from msgspec.structs import replace

from slotsim.scenarios import events as ev
from slotsim.scenarios.generate.dice import Dice
from slotsim.scenarios.generate.lengths import Prompts
from slotsim.scenarios.generate.options import Options
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.prompts import prompt_length
from slotsim.scenarios.settings import Config, Sim
from slotsim.tokens import OUTPUT_TOKENS


class Script:
    """A scenario's events as they grow. What it believes is live is a guess, and need not hold."""

    def __init__(
        self, dice: Dice, space: Space, sim: Sim, config: Config, taken: Iterable[ev.Event] = ()
    ) -> None:
        self.events: list[ev.Event] = []
        self.has_two_servers = sim.disaggregated
        self._shape = space.geometry.shape_of(sim, config)
        if lacks := self._shape.lacks:
            space = replace(space, events=space.events - lacks, options=space.options - lacks)
        if favoured := self._shape.favoured:
            space = replace(space, favoured=space.favoured | favoured)
        self._dice, self._space = dice, space
        self._prompts = Prompts(dice, space, self._shape)
        self._names = {getattr(event, key, "") for event in taken for key in ("id", "session")}
        self._live: list[str] = []
        self._sessions: dict[str, tuple[str | None, int]] = {}
        """Each open session's last turn, and its length so far."""
        self._opens: dict[str, ev.Open] = {}
        self._paused = False
        self._swarm: set[str] = set()
        """The kinds of disruption that this scenario has."""
        self._stops = dice.chance(20)
        self._options = Options(dice, space, has_streaming_sessions=self._shape.has_sessions)

    def add(self, event: ev.Event) -> None:
        self.events.append(event)
        if isinstance(event, ev.Submit):
            self._live.append(event.id)
            self._prompts.remember(event)
            if event.session is not None and event.session in self._sessions:
                grown = prompt_length(event.prompt) + event.generate
                self._sessions[event.session] = (event.id, self._sessions[event.session][1] + grown)
        elif isinstance(event, ev.Abort | ev.Finish) and event.id in self._live:
            self._live.remove(event.id)
        elif isinstance(event, ev.AbortAll):
            self._live.clear()
        elif isinstance(event, ev.Open):
            self._opens[event.session] = event
            self._sessions[event.session] = (None, 0)
        elif isinstance(event, ev.Close):
            self._sessions.pop(event.session, None)
        elif isinstance(event, ev.Pause | ev.Resume):
            self._paused = isinstance(event, ev.Pause)

    def _name(self, letter: str) -> str:
        name = next(n for i in range(1, 2**31) if (n := f"{letter}{i}") not in self._names)
        self._names.add(name)
        return name

    def _someone(self) -> str:
        """A live request, the newest most often. If there is none, one is sent."""
        if not self._live:
            return self._send().id
        return self._live[-1] if self._dice.chance(50) else self._dice.pick(self._live)

    def _send(
        self, session: str | None = None, prompt: str | None = None, *, is_brief: bool = False
    ) -> ev.Submit:
        dice = self._dice
        if prompt is not None:
            length = prompt_length(prompt)
        elif session is None:
            prompt, length = self._prompts.prompt()
        else:
            prompt, length = self._prompts.turn(self._sessions[session][1])
        submit = ev.Submit(
            self._name("r"),
            prompt,
            dice.pick((1, 2, 3, 4)) if is_brief else self._prompts.generate(length),
            session,
            dice.pick((0, 20, 40)) if self._shape.has_priorities else None,
            (dice.pick(OUTPUT_TOKENS),) if self._stops and dice.chance(50) else (),
        )
        submit = self._options.on_submit(submit)
        self.add(submit)
        return submit

"""Draw events. Each scenario switches on only some kinds (swarm testing).

With every kind always on, an abort or a flush would undo each rare state before it could matter.
"""

from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from slotsim.scenarios import events as ev
from slotsim.scenarios.generate.dice import Dice
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.generate.tiers import TIER_ACTIONS, Tiers
from slotsim.scenarios.generate.wire import WIRE_ACTIONS, Wire
from slotsim.scenarios.settings import Config, Sim

_SWARM_PERCENT = {
    "abort": 35,
    "refuse": 35,
    "evict": 25,
    "retract": 20,
    "pause": 15,
    "flush": 18,
    "drop": 15,
    "abort_all": 9,
    "fail": 50,
}
"""How many scenarios in 100 have each kind of event."""

_SWEEP_MS = 1100.0
"""An engine looks for sessions that have timed out only now and then, such as once a second."""

ACTIONS = ("submit", "pace", "session", *_SWARM_PERCENT, *TIER_ACTIONS, *WIRE_ACTIONS)

_STATIONS: Mapping[Callable[[str], ev.Event], int] = {
    ev.Admit: 1,
    ev.Prefill: 2,
    ev.Decode: 2,
    ev.Donate: 1,
}


class Traffic(Tiers, Wire):
    def __init__(
        self, dice: Dice, space: Space, sim: Sim, config: Config, taken: Iterable[ev.Event] = ()
    ) -> None:
        super().__init__(dice, space, sim, config, taken)
        self._serial_percent = dice.pick((50, 0, 20, 90, 100))
        self._chain_percent = dice.pick((0, 30, 60))
        self.actions = self._possible_actions()
        """What can be done on this engine under this configuration, by name."""
        self._weights = self._draw_weights()
        self._swarm.update(self._weights)
        if self.has_tiers or self.has_two_servers:  # Their own actions send requests too.
            self._weights["submit"] //= 3
            self._weights["pace"] //= 2
        for name, weight in (self._plan_tiers() | self._plan_wire()).items():
            self.actions[name], self._weights[name] = getattr(self, f"_{name}"), weight

    def start(self) -> None:
        """Sometimes begin with the pools full of what is cached, as a server's always are."""
        self._start_wire()
        if self.has_tiers and self._dice.chance(85):
            self._fill_tiers()
            self._route_from(0)
            return
        if not self._shape.state_slots or not self._dice.chance(15 if self.has_two_servers else 35):
            return
        for _ in range(min(self._shape.state_slots - 1, 9)):
            self.add(ev.Submit(self._name("r"), self._prompts.filler(), 1))
        for request in self._live[-1:]:
            self.add(ev.Finish(request))
        self._live.clear()

    def act(self) -> None:
        """Add one action, which may take a few events."""
        start = len(self.events)
        self._act()
        self._route_from(start)

    def _act(self) -> None:
        dice = self._dice
        if self._paused and dice.chance(50):
            self.add(ev.Resume())
            self._refuse_a_return()
            return
        name = dice.weighted(self._weights)
        self.actions[name]()
        if name not in _SWARM_PERCENT:
            return
        # A handover is at its weakest while the last disruption is still half dealt with.
        if dice.chance(self._chain_percent):
            self.actions[dice.pick([name for name in self.actions if name != "pace"])]()
        elif "flush" in self.actions and dice.chance(12):
            self._flush()

    def end(self) -> None:
        """Sometimes end as an operator would. A rebuild of the pools shows what lingers in them."""
        start = len(self.events)
        self._end_tiers()
        if "flush" in self.actions and self._dice.chance(25):
            self._flush()
        self._route_from(start)

    def _possible_actions(self) -> dict[str, Callable[[], None]]:
        events = self._space.events
        names = ["submit", "pace", *(name for name in _SWARM_PERCENT if name in events)]
        if "fail" in names and not self._shape.prefetch_tokens:
            names.remove("fail")
        if (self._shape.has_sessions or self._options.has_plain_sessions) and "open" in events:
            names.append("session")
        return {name: getattr(self, f"_{name}") for name in names}

    def _draw_weights(self) -> dict[str, int]:
        dice = self._dice
        weights = {"submit": 10, "pace": dice.pick((6, 2, 10))}
        for name, percent in _SWARM_PERCENT.items():
            if name in self.actions and dice.chance(
                85 if name in self._space.favoured else percent
            ):
                weights[name] = dice.pick((2, 1, 4, 6))
        if "session" in self.actions:
            weights["session"] = dice.pick((8, 4, 20))
        return weights

    def _submit(self) -> None:
        submit = self._send()
        if self._dice.chance(20):
            # Two in one batch race to donate the same nodes, and one finds them there already.
            self.add(replace(submit, id=self._name("r"), prompt=self._prompts.sibling(submit)))
        if not self._paused and self._dice.chance(self._serial_percent):
            self.add(ev.Finish(submit.id))

    def _pace(self) -> None:
        dice = self._dice
        if self._paused or not self._live or dice.chance(35):
            self.add(ev.Wait(rounds=dice.pick((1, 1, 2, 3, 5, 8))))
        elif dice.chance(40):
            self.add(ev.Finish(self._someone()))
        else:
            self._catch_midway(self._someone())

    def _catch_midway(self, request: str) -> None:
        if not self._paused:
            self.add(self._dice.weighted(_STATIONS)(request))

    def _abort(self) -> None:
        request = self._someone()
        if self._dice.chance(50):
            self._catch_midway(request)
        if self._dice.chance(8):
            self.add(ev.Abort(request, at=float(self._dice.between(0, 200))))
        else:
            self.add(self._options.abort(request))

    def _abort_all(self) -> None:
        """It differs from an abort only while several requests have some way to go."""
        dice = self._dice
        for _ in range(dice.pick((0, 2, 3))):
            self.add(ev.Submit(self._name("r"), self._prompts.filler(), dice.between(8, 16)))
        if dice.chance(70):
            self._catch_midway(self._live[-1] if self._live else self._someone())
        self.add(ev.AbortAll())

    def _refuse(self) -> None:
        """Only a request that is about to be admitted can be refused, so mostly send a new one."""
        dice = self._dice
        if self._live and dice.chance(15):
            request = self._someone()
        else:
            request = self._turn() if self._sessions and dice.chance(60) else self._send().id
            if dice.chance(25):
                self._send()
        if dice.chance(15):
            self.add(ev.Prefill(request))
        self._add_refusal(request)

    def _add_refusal(self, request: str) -> None:
        exits = self._space.refusal_exits
        self.add(ev.Refuse(request, self._dice.pick(exits)))  # type: ignore[arg-type]

    def _evict(self) -> None:
        dice, pools = self._dice, self._shape.pools
        if "mamba" in pools and dice.chance(60):
            self.add(ev.Evict("mamba", dice.pick((1, 1, 2, 100))))
        else:
            pool: ev.PoolName = "swa" if "swa" in pools and dice.chance(60) else "kv"
            self.add(ev.Evict(pool, dice.pick((1, 16, 64, 4096))))

    def _retract(self) -> None:
        if not self._paused and self._dice.chance(70):
            self.add(ev.Decode(self._someone()))
        self.add(ev.Retract())
        self._refuse_a_return()

    def _refuse_a_return(self) -> None:
        """What has made an engine retract a request often keeps it from coming back at once."""
        if "refuse" in self._swarm and self._live and self._dice.chance(40):
            self._add_refusal(self._live[-1])

    def _pause(self) -> None:
        if not self._paused:
            if self._dice.chance(60):
                self._catch_midway(self._someone())
            self.add(self._options.pause())

    def _flush(self) -> None:
        """An engine with work in hand declines, so mostly clear the way as an operator would."""
        flush = self._options.flush()
        clear = None if flush.preempt else self._dice.pick((ev.Finish, ev.Abort, ev.Abort, None))
        for request in list(self._live) if clear else ():
            self.add(ev.Abort(request) if self._paused or clear is ev.Abort else ev.Finish(request))
        if clear is ev.Finish:
            self.add(ev.Wait(rounds=2))
        self.add(flush)

    def _drop(self) -> None:
        self.add(ev.Drop())

    def _session(self) -> None:
        dice = self._dice
        spare_rows = self._shape.running_requests - len(self._sessions) - 1
        if not self._sessions or (spare_rows > 0 and dice.chance(12)):
            self.add(self._options.open(self._name("s")))
        elif dice.chance(20):
            self.add(ev.Close(dice.pick(list(self._sessions))))
            return
        self._turn()
        self._outwait_a_session()

    def _outwait_a_session(self) -> None:
        timed = [self._opens[name] for name in self._sessions if self._opens[name].timeout_ms]
        if timed and self._dice.chance(35):
            session = self._dice.pick(timed)
            self.add(ev.Wait(ms=(session.timeout_ms or 0) + _SWEEP_MS))
            if self._dice.chance(70):
                del self._sessions[session.session]

    def _turn(self) -> str:
        session = self._dice.pick(list(self._sessions))
        last = self._sessions[session][0]
        if last is not None and last in self._live and not self._paused and self._dice.chance(92):
            self.add(ev.Finish(last))
        return self._send(session).id

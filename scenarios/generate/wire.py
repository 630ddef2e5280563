"""Draw the traffic of two servers: what reaches one side only, and what befalls a write.

Nothing cancels a write, so the weak moment is the one in which it is pending. To show what was
given up too early then, another request must take the slots before the write ends.
"""

from msgspec.structs import replace

from slotsim.scenarios import events as ev
from slotsim.scenarios.generate.script import Script

WIRE_ACTIONS = ("cut_in", "break_wire", "outwait", "crowd_decode")

_LAGS_MS = (3.0, 10.0, 40.0, 300.0)
_DELAYS_MS = (*(60.0, 20.0, 200.0, 1000.0) * 3, 8000.0, 40_000.0)
"""From a few turns to longer than a server holds slots for a write."""
_PROBE_MS = 31_000.0
_LONG_WAITS_MS = (1100.0, 6000.0, _PROBE_MS, 301_000.0)
_NEVER_PERCENT = {ev.Submit: 15, ev.Abort: 60}
"""Of those that reach one side first, how many never reach the other."""


class Wire(Script):
    _skew_percent = 0
    _paused_side: ev.Side | None = None

    def _plan_wire(self) -> dict[str, int]:
        """The weights of this scenario's actions."""
        dice = self._dice
        if not self.has_two_servers:
            return {}
        self._skew_percent = dice.pick((0, 0, 15, 40))
        self._paused_side = dice.pick(("decode", "decode", "prefill", None))
        weights = {"cut_in": dice.pick((12, 6, 20, 0)), "crowd_decode": dice.pick((0, 2, 6))}
        if "fail" in self._space.events and dice.chance(50):
            weights["break_wire"] = dice.pick((8, 4, 16))
        if dice.chance(20):
            weights["outwait"] = dice.pick((1, 2))
        return weights

    def _route_from(self, start: int) -> None:
        """Have the router or the operator miss a server with some of the newest events."""
        if self.has_two_servers:
            self.events[start:] = map(self._routed, self.events[start:])

    def _routed(self, event: ev.Event) -> ev.Event:
        dice = self._dice
        if not isinstance(event, ev.Sided):
            return event
        if isinstance(event, ev.Pause | ev.Resume):
            return replace(event, side=self._paused_side)
        if isinstance(event, ev.Evict) and "host" in event.pool:
            return replace(event, side="prefill")
        if not dice.chance(self._skew_percent if isinstance(event, ev.Submit) else 65):
            return event
        event = replace(event, side=dice.pick(ev.SIDES))
        if isinstance(event, ev.Routed) and not dice.chance(_NEVER_PERCENT[type(event)]):
            return replace(event, lag_ms=dice.pick(_LAGS_MS))
        return event

    def _cut_in(self) -> None:
        """Disturb a request whose write is pending, and then make use of what that has freed."""
        dice = self._dice
        if self._paused:
            return
        request = self._send_watched("slow" if dice.chance(40) else None)
        self.add(ev.Transfer(request, dice.pick((1, 1, 1, 2))))
        self._linger()
        disturbances: dict[ev.Event, int] = {ev.Abort(request): 14, ev.AbortAll(): 1, ev.Flush(): 1}
        disturbances |= {ev.Pause(dice.pick(("retract", "in_place"))): 2, ev.Retract(): 1}
        self._add_one_of(disturbances)
        self._follow_up()

    def _break_wire(self) -> None:
        dice = self._dice
        call = dice.weighted({"wire": 6, "message": 3, "bootstrap": 1})
        if call == "message":
            if self._live and not self._paused and dice.chance(50):
                self.add(ev.Transfer(self._live[-1]))
            side = dice.pick(ev.SIDES)
            self.add(ev.Fail("message", "slow", side=side, ms=dice.pick(_DELAYS_MS)))
            self._add_one_of({ev.Abort(self._someone()): 1, ev.Wait(rounds=2): 2})
        elif call == "bootstrap":
            for _ in range(dice.pick((1, 1, 3))):
                self.add(ev.Fail("bootstrap", dice.pick(("miss", "error"))))
            self._send()
        else:
            request = self._send_watched(dice.pick(("miss", "partial", "late", "late", "slow")))
            if not self._paused:
                self.add(dice.pick((ev.Transfer(request), ev.Finish(request))))
            self._follow_up()
            if dice.chance(60):  # After a failure, a peer is shunned until it has been probed.
                self.add(ev.Wait(ms=_PROBE_MS))

    def _outwait(self) -> None:
        self.add(ev.Wait(ms=self._dice.pick(_LONG_WAITS_MS)))

    def _crowd_decode(self) -> None:
        """Answers that together outgrow the pool, so that a request is retracted and resumed."""
        dice = self._dice
        count = dice.pick((2, 2, 3))
        share = self._shape.decode_tokens // count
        if share > 256:
            return
        for _ in range(count):
            room = dice.between(4, 16)
            prompt = self._prompts.stranger(min(share - room, self._shape.pool_tokens // 2))
            self.add(ev.Submit(self._name("r"), prompt, room + dice.between(2, 16)))
        if not self._paused:
            self.add(ev.Decode(self._live[-1], dice.between(1, 12)))

    def _send_watched(self, how: ev.Failure | None) -> str:
        """Send a request, ahead of which its write may be doomed."""
        dice = self._dice
        request = self._send().id
        if how is not None and "fail" in self._space.events:
            pool = dice.pick((None, None, *self._shape.pools[1:]))
            ms = dice.pick(_DELAYS_MS) if how in ("slow", "late") else None
            self.events.insert(-1, ev.Fail("wire", how, pool, request, ms=ms))
        return request

    def _follow_up(self) -> None:
        dice = self._dice
        self._linger()
        way = dice.weighted({"flood": 5, "send": 2, "flush": 2, "evict": 1, "nothing": 1})
        if way == "flood":
            for _ in range(dice.pick((1, 2, 2, 3))):
                self._send(prompt=self._prompts.flood()[0], is_brief=True)
        elif way == "send":
            self._send()
        elif way == "flush":
            self._add_one_of({ev.Flush(): 1})
        elif way == "evict":
            self._add_one_of({ev.Evict(dice.pick(self._shape.pools), 4096): 1})

    def _linger(self) -> None:
        if self._dice.chance(60):
            self.add(ev.Wait(rounds=self._dice.pick((1, 2, 2, 3, 5))))

    def _add_one_of(self, weights: dict[ev.Event, int]) -> None:
        taken = self._space.events | {"wait"}
        if possible := {event: weight for event, weight in weights.items() if event.do in taken}:
            self.add(self._dice.weighted(possible))

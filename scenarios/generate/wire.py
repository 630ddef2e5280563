"""Draw the traffic of two servers: what reaches one side only, and what befalls a write.

Nothing cancels a write, so the weak moment is the one in which it is pending. To show what was
given up too early then, another request must take the slots before the write ends.
"""

from msgspec.structs import replace

from slotsim.scenarios import events as ev
from slotsim.scenarios.generate.script import Script
from slotsim.scenarios.prompts import prompt_length

WIRE_ACTIONS = ("cut_in", "cut_early", "break_wire", "outwait", "crowd_decode", "revisit")

_LAGS_MS = (3.0, 10.0, 40.0, 300.0)
_DELAYS_MS = (*(200.0, 400.0, 800.0) * 5, 20.0, 60.0, 2000.0, 8000.0, 40_000.0)
"""Mostly longer than another request's prefill, and now and then longer than any hold."""
_PROBE_MS = 31_000.0
_LONG_WAITS_MS = (1100.0, 6000.0, _PROBE_MS, 301_000.0)
_LONGEST_IN_A_CROWD = 256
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
        weights = {"cut_in": dice.pick((16, 8, 30, 0)), "crowd_decode": dice.pick((0, 0, 6, 16))}
        weights |= {"revisit": dice.pick((0, 4, 12)), "cut_early": dice.pick((4, 0, 8))}
        if "fail" in self._space.events and dice.chance(50):
            weights["break_wire"] = dice.pick((8, 4, 16))
        if dice.chance(20):
            weights["outwait"] = dice.pick((1, 2))
        return weights

    def _start_wire(self) -> None:
        """Decode keeps what it has looked up, so only its first look-ups can fail."""
        dice = self._dice
        if self.has_two_servers and "fail" in self._space.events and dice.chance(8):
            for _ in range(dice.pick((1, 1, 3))):
                self.add(ev.Fail("bootstrap", dice.pick(("miss", "error"))))

    def _route_from(self, start: int) -> None:
        """Have the router or the operator miss a server with some of the newest events."""
        if self.has_two_servers:
            self.events[start:] = map(self._routed, self.events[start:])

    def _routed(self, event: ev.Event) -> ev.Event:
        dice = self._dice
        if not isinstance(event, ev.Sided) or event.side is not None:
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
        request = self._send_watched("slow" if dice.chance(85) else None)
        self.add(ev.Transfer(request, dice.pick((1, 1, 1, 1, 1, 2))))
        self._linger()
        # Slots are taken again soonest on the server that is short of them.
        is_roomy = self._shape.decode_tokens > self._shape.pool_tokens
        on_short_side = ev.Abort(request, side="prefill" if is_roomy else "decode")
        disturbances: dict[ev.Event, int] = {on_short_side: 8, ev.Abort(request): 7}
        disturbances |= {ev.AbortAll(): 1, ev.Flush(): 1}
        disturbances |= {ev.Pause(dice.pick(("retract", "in_place"))): 2, ev.Retract(): 1}
        self._add_one_of(disturbances)
        self._follow_up(request)

    def _cut_early(self) -> None:
        """Abort a request that prefill has in a forward, between two chunks or in its queue."""
        dice = self._dice
        if self._paused:
            return
        first = self._send(prompt=self._prompts.flood()[0], is_brief=True).id
        victim = self._send(is_brief=True).id if dice.chance(25) else first
        self.add(ev.Prefill(first))
        self._add_one_of({ev.Abort(victim, side="prefill"): 2, ev.Abort(victim): 1})

    def _break_wire(self) -> None:
        dice = self._dice
        if dice.chance(33):
            if self._live and not self._paused and dice.chance(50):
                self.add(ev.Transfer(self._live[-1]))
            side = dice.pick(ev.SIDES)
            self.add(ev.Fail("message", "slow", side=side, ms=dice.pick(_DELAYS_MS)))
            self._add_one_of({ev.Abort(self._someone()): 1, ev.Wait(rounds=2): 2})
        else:
            request = self._send_watched(dice.pick(("miss", "partial", "late", "late", "slow")))
            if not self._paused:
                waits: list[ev.Event] = [ev.Transfer(request), ev.Finish(request)]
                self.add(dice.pick(waits))
            self._follow_up(request)
            if dice.chance(60):  # After a failure, a peer is shunned until it has been probed.
                self.add(ev.Wait(ms=_PROBE_MS))

    def _outwait(self) -> None:
        self.add(ev.Wait(ms=self._dice.pick(_LONG_WAITS_MS)))

    def _crowd_decode(self) -> None:
        """Have a request retracted, by answers that outgrow the pool or by a pause, and resumed."""
        dice, shape = self._dice, self._shape
        if self._paused:
            return
        count = dice.pick((2, 2, 3))
        share = min(shape.decode_tokens // count, shape.pool_tokens // 2, _LONGEST_IN_A_CROWD)
        for _ in range(count):
            room = dice.between(4, 12)
            prompt = self._prompts.stranger(share - room)
            self.add(ev.Submit(self._name("r"), prompt, room + dice.between(4, 16)))
        self.add(ev.Decode(self._live[1 - count], dice.between(1, 4)))
        pause = ev.Pause(side="decode")
        self._add_one_of({ev.Retract(): 3, pause: 3, ev.Wait(rounds=12): 3})
        if "abort" in self._space.events and dice.chance(35):  # One of them waits to come back.
            for request in self._live[-count:]:
                self.add(ev.Abort(request))
        if dice.chance(50):
            self.add(ev.Wait(rounds=dice.pick((1, 2))))
            eviction = ev.Evict(dice.pick(shape.pools), 4096)
            self._add_one_of({ev.Abort(self._someone()): 3, ev.Flush(): 1, eviction: 1})
        if self._paused:
            self._linger()
            self.add(ev.Resume(side="decode"))

    def _revisit(self) -> None:
        """A prompt returns, of which either server may have the start."""
        dice, shape = self._dice, self._shape
        if self._paused:
            self._send(prompt=self._prompts.returning(), is_brief=True)
            return
        prompt = self._prompts.document()
        self.add(ev.Finish(self._send(prompt=prompt, is_brief=True).id))
        way = dice.weighted({"at once": 2, "evicted": 2, "crowded": 2, "another": 2})
        if way == "evicted":  # Decode has it on its host, if anywhere.
            self.add(ev.Wait(ms=200.0))
            self._add_one_of({ev.Evict("kv", 4096, side="decode"): 1})
        elif way == "crowded":  # Decode locks the prefix, and then has no room for the rest.
            left = max(shape.decode_tokens - prompt_length(prompt), 8)
            length = min(left // 2, shape.pool_tokens // 3, _LONGEST_IN_A_CROWD)
            self.add(ev.Submit(self._name("r"), self._prompts.stranger(length), 12))
            self.add(ev.Decode(self._live[-1]))
            prompt += f" 45*{max(length, 1)}"
        again = self._prompts.returning() if way == "another" else f"{prompt} 43"
        if dice.chance(35):  # Its end must give back what decode has locked and loaded for it.
            request = self._send_watched(dice.pick(("slow", "miss")), again)
            self.add(ev.Transfer(request))
            self._add_one_of({ev.Abort(request): 1})
        else:
            self._send(prompt=again, is_brief=True)

    def _send_watched(self, how: ev.Failure | None, prompt: str | None = None) -> str:
        """Send a request, ahead of which its write may be doomed."""
        dice = self._dice
        submit = self._send(prompt=prompt)
        request = submit.id
        if submit.generate == 1 and dice.chance(75):  # Only a second token uses what was written.
            self.events[-1] = replace(submit, generate=2)
        if how is not None and "fail" in self._space.events:
            pool = dice.pick((None, None, None, *self._shape.pools[1:]))
            ms = dice.pick(_DELAYS_MS) if how in ("slow", "late") else None
            self.events.insert(-1, ev.Fail("wire", how, pool, request, ms=ms))
        return request

    def _follow_up(self, request: str) -> None:
        """What clients or an operator do next, while that request's write may still be pending."""
        dice = self._dice
        self._linger()
        way = dice.weighted({"fill": 11, "flood": 3, "operate": 5, "none": 1})
        if way != "operate" and dice.chance(15):
            self._add_one_of({ev.Evict(dice.pick(self._shape.pools), 4096): 1})
        if way == "fill":  # Freed slots go to the back of the line, so it takes nearly all.
            spare = self._shape.page_tokens * 2 + dice.between(4, 12)
            self._send(
                prompt=self._prompts.stranger(self._shape.pool_tokens - spare), is_brief=True
            )
        elif way == "flood":
            for _ in range(dice.pick((2, 2, 3))):
                self._send(prompt=self._prompts.flood()[0], is_brief=True)
        elif way == "operate":
            self._operate(request)

    def _operate(self, request: str) -> None:
        """An operator sees the answers, not the writes, and acts once the servers look idle."""
        dice = self._dice
        for other in [each for each in self._live if each != request] * dice.chance(60):
            self._add_one_of({ev.Abort(other): 1})
        if not self._paused and dice.chance(70):
            self.add(ev.Finish(request))
        is_update = not self._paused and dice.chance(25)  # New weights: pause, flush and resume.
        if is_update:
            self._add_one_of({ev.Pause(dice.pick(("retract", "in_place"))): 1})
        self._add_one_of({ev.Flush(): 1})
        if is_update and self._paused:
            self.add(ev.Resume())

    def _linger(self) -> None:
        if self._dice.chance(60):
            self.add(ev.Wait(rounds=self._dice.pick((1, 2, 2, 3, 5))))

    def _add_one_of(self, weights: dict[ev.Event, int]) -> None:
        taken = self._space.events | {"wait"}
        if possible := {event: weight for event, weight in weights.items() if event.do in taken}:
            self.add(self._dice.weighted(possible))

"""Draw the traffic that moves a cache between its tiers: the device, the host and a store.

A prompt is loaded back only if it was pushed off the device and then returns. It is read from a
store only if it has left the host too. Independent requests seldom line up in that order.
"""

from slotsim.scenarios import events as ev
from slotsim.scenarios.generate.script import Script

TIER_ACTIONS = (
    "come_back",
    "push_out",
    "squeeze_host",
    "leave_to_store",
    "head_first",
    "return_to_crowd",
)

_ALL = 4096
_MOST_FLOODS = 3
_SETTLE_MS = (8000.0, 8000.0, 8000.0, 30.0)
"""Mostly long enough for every write to end, since an engine declines a flush until then."""


class Tiers(Script):
    _injects = False
    """Pressure comes as `evict` events, which take one step where a flood of prompts takes many."""

    @property
    def has_tiers(self) -> bool:
        return bool(self._shape.host_tokens)

    def _plan_tiers(self) -> dict[str, int]:
        """The weights of this scenario's actions."""
        dice = self._dice
        if not self.has_tiers:
            return {}
        self._injects = "evict" in self._space.events and dice.chance(65)
        self._swarm |= {"abort"} if "abort" in self._space.events and dice.chance(35) else set()
        weights = {"come_back": dice.pick((12, 8, 16)), "push_out": dice.pick((4, 2, 6))}
        weights |= {"head_first": dice.pick((0, 2, 8)), "return_to_crowd": dice.pick((0, 0, 6))}
        if self._injects:
            weights["squeeze_host"] = dice.pick((2, 0, 4))
        if self._shape.prefetch_tokens:
            weights["leave_to_store"] = dice.pick((1, 0, 2))
        return weights

    def _fill_tiers(self) -> None:
        """Begin as a server that has been up for a while, with old prompts in the lower tiers.

        Its store has all of them by now, or else is still busy with its writes.
        """
        dice = self._dice
        is_stored = bool(self._shape.prefetch_tokens) and dice.chance(60)
        if self._shape.prefetch_tokens and not is_stored and dice.chance(70):
            self.add(ev.Fail("write", "slow"))
        elif is_stored and "fail" in self._swarm and dice.chance(20):
            self._add_failure("write")
        for index in range(dice.pick((1, 1, 2, 2, 3))):
            is_branch = index and dice.chance(35)
            prompt = self._prompts.returning() if is_branch else self._prompts.document()
            self._serve(prompt, dice.pick((1, 1, 3)))
            if self._shape.writes_on_hit:
                self._serve(prompt + " 42", 1)
        if is_stored:
            self._leave_to_store()
        else:
            self._push_out()
        self._come_back()

    def _come_back(self) -> None:
        """An old prompt returns, often while another request's forward or copy is in flight."""
        dice = self._dice
        if dice.chance(35):
            self._stir()
        if self._shape.prefetch_tokens and "fail" in self._swarm and dice.chance(60):
            self._add_failure(dice.pick(("read", "read", "read", "lookup")))
        submit = self._send(prompt=self._prompts.returning(), is_brief=dice.chance(75))
        if dice.chance(45):  # A prefix is popular, so a second request meets the first's transfer.
            twin = self._prompts.sibling(submit) if dice.chance(30) else f"{submit.prompt} 45"
            self._send(prompt=twin, is_brief=True)
        if self._paused:
            return
        if "abort" in self._swarm and dice.chance(45):
            self._catch_in_transfer(submit.id)
            self.add(ev.Abort(submit.id))
        elif dice.chance(35):
            self._catch_in_transfer(submit.id)
        elif dice.chance(60):
            self.add(ev.Finish(submit.id))
        if self._injects and dice.chance(50):  # Only pressure shows what a transfer has not locked.
            dice.pick((self._squeeze_host, self._squeeze_host, self._squeeze_device))()

    def _head_first(self) -> None:
        """A prompt's start returns before the rest, so a transfer goes on from what a tier has."""
        dice = self._dice
        if self._paused:
            return
        head, whole = self._prompts.head_and_whole()
        for prompt in (head, whole) if self._shape.state_slots else (whole,):
            for _ in range(1 + self._shape.writes_on_hit):
                self._serve(f"{prompt} 42", 1)
        if self._shape.prefetch_tokens and dice.chance(75):
            self._leave_to_store()
        else:
            self._push_out()
        self._serve(f"{head} 43", 1)
        request = self._send(prompt=f"{whole} 44", is_brief=True).id
        if self._injects and dice.chance(40):  # The start may be gone again when the rest arrives.
            self._catch_in_transfer(request)
            self._squeeze_device()
        self.add(ev.Finish(request))

    def _return_to_crowd(self) -> None:
        """Old prompts return while running requests hold most of the pool, or of the states."""
        dice, shape = self._dice, self._shape
        if self._paused:
            return
        if shape.has_sessions and "open" in self._space.events and dice.chance(70):
            self._return_past_session()
            return
        count = dice.pick((1, 1, 2))
        for _ in range(count):
            prompt = self._prompts.stranger(shape.pool_tokens * dice.between(5, 8) // 10 // count)
            self.add(ev.Submit(self._name("r"), prompt, dice.pick((12, 24))))
        self.add(ev.Prefill(self._live[-1]))
        for _ in range(dice.pick((1, 2, 3))):
            self._send(prompt=self._prompts.returning(), is_brief=True)

    def _return_past_session(self) -> None:
        """A session holds the pool while nothing runs, so no end of a request makes room."""
        session, turn = self._name("s"), self._name("r")
        self.add(ev.Open(session))
        prompt = self._prompts.stranger(self._shape.pool_tokens * 7 // 8 - self._shape.page_tokens)
        self.add(ev.Submit(turn, prompt, 1, session))
        self.add(ev.Finish(turn))
        self._send(prompt=self._prompts.returning(), is_brief=True)
        self.add(ev.Wait(rounds=self._dice.pick((70, 10))))
        self.add(ev.Close(session))

    def _end_tiers(self) -> None:
        """What is still in flight at the end must have kept its slots on both tiers."""
        if self._injects and self._dice.chance(60):
            if self._live and not self._paused:
                self.add(ev.Admit(self._live[-1]))
            for pool in self._shape.pools:
                self.add(ev.Evict(ev.on_host(pool), _ALL))
            self.add(ev.Evict("kv", _ALL))
            self.add(ev.Evict("host-kv", _ALL))

    def _stir(self) -> None:
        """Have a request give its slots up, or go on filling them, just as the next arrives."""
        if self._paused:
            return
        request = self._send(is_brief=self._dice.chance(75)).id
        waits: list[ev.Event] = [ev.Finish(request), ev.Prefill(request), ev.Decode(request)]
        self.add(self._dice.pick(waits))
        if "abort" in self._swarm and self._dice.chance(30):
            self.add(ev.Abort(request))

    def _catch_in_transfer(self, request: str) -> None:
        """A lookup begins as a request arrives, a read after it, and a load-back at admission."""
        moments: list[ev.Event] = [ev.Admit(request), ev.Wait(rounds=1)]
        moments += [ev.Transfer(request)] * 3 * bool(self._shape.prefetch_tokens)
        self.add(self._dice.pick(moments))
        if self._dice.chance(30):
            self.add(ev.Wait(rounds=self._dice.pick((1, 2, 4, 9))))

    def _push_out(self) -> None:
        """Take the device's memory from what it has cached, or from some of it."""
        dice, shape = self._dice, self._shape
        if self._injects:
            self.add(ev.Wait(ms=dice.pick((30.0, 30.0, 200.0, 1.0))))
            self._squeeze_device()
            return
        left_tokens = shape.pool_tokens * dice.pick((4, 4, 2, 6)) // 4
        for _ in range(_MOST_FLOODS):
            prompt, length = self._prompts.flood()
            self._serve(prompt, dice.pick((1, 1, 2, 4)))
            if (left_tokens := left_tokens - length) <= 0:
                return

    def _squeeze_device(self) -> None:
        self.add(ev.Evict(self._some_pool(), self._dice.pick((_ALL,) * 5 + (1,))))

    def _squeeze_host(self) -> None:
        pool = ev.on_host(self._some_pool())
        self.add(ev.Evict(pool, self._dice.pick((_ALL, _ALL, 1))))

    def _some_pool(self) -> ev.PoolName:
        """A window or a state can leave a tier alone, but KV takes them along."""
        return self._dice.pick(("kv", "kv", "kv", *self._shape.pools))

    def _leave_to_store(self) -> None:
        """Empty the device, and the host or its leaves. The store keeps what it has."""
        dice = self._dice
        if self._paused:
            return
        for request in list(self._live):
            self.add(ev.Finish(request))
        if self._injects and (self._shape.writes_on_eviction or dice.chance(50)):
            self.add(ev.Wait(ms=200.0))
            self.add(ev.Evict("kv", _ALL))
            self.add(ev.Wait(ms=dice.pick(_SETTLE_MS)))
            self.add(ev.Evict("host-kv", dice.pick((_ALL, _ALL, 1))))
        elif "flush" in self._space.events:
            if self._shape.writes_on_eviction:
                self._push_out()
            self.add(ev.Wait(ms=dice.pick(_SETTLE_MS)))
            self.add(ev.Flush())

    def _fail(self) -> None:
        call: ev.StoreCall = self._dice.pick(("write", "write", "read", "lookup"))
        self._add_failure(call)
        self._send(prompt=None if call == "write" else self._prompts.returning())

    def _add_failure(self, call: ev.StoreCall) -> None:
        how: ev.Failure = self._dice.pick(("miss", "partial", "partial", "error", "slow", "slow"))
        pool = None if call == "lookup" else self._dice.pick((None, *self._shape.pools[1:]))
        self.add(ev.Fail(call, how, pool))

    def _serve(self, prompt: str, generate: int) -> None:
        submit = ev.Submit(self._name("r"), prompt, generate)
        self.add(submit)
        if not self._paused:
            self.add(ev.Finish(submit.id))

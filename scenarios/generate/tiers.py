"""Draw the traffic that moves a cache between its tiers: the device, the host and a store.

A prompt is loaded back only if it was pushed off the device and then returns. It is read from a
store only if it has left the host too. Independent requests seldom line up in that order.
"""

from slotsim.scenarios import events as ev
from slotsim.scenarios.generate.script import Script

_MOST_FLOODS = 4
_SETTLE_MS = (4000.0, 4000.0, 4000.0, 30.0)
"""Mostly long enough for every write to end, since an engine declines a flush until then."""


class Tiers(Script):
    def _tier_weights(self) -> dict[str, int]:
        dice, shape = self._dice, self._shape
        if not shape.host_tokens:
            return {}
        weights = {"come_back": dice.pick((8, 4, 12)), "push_out": dice.pick((4, 2, 8))}
        if shape.prefetch_tokens:
            weights["leave_to_store"] = dice.pick((2, 0, 1, 4))
        return weights

    def _fill_tiers(self) -> None:
        """Begin as a server that has been up for a while, with old prompts in the lower tiers."""
        dice = self._dice
        for _ in range(dice.pick((1, 2, 3))):
            self._serve(ev.Submit(self._name("r"), self._prompts.document(), dice.pick((1, 1, 3))))
            if self._shape.writes_on_hit:
                self._serve(ev.Submit(self._name("r"), self._prompts.returning(), 1))
        if self._shape.prefetch_tokens and dice.chance(60):
            self._leave_to_store()
        else:
            self._push_out()

    def _come_back(self) -> None:
        """An old prompt returns, often while another request's forward or copy is in flight."""
        dice = self._dice
        if dice.chance(35):
            self._stir()
        if self._shape.prefetch_tokens and "fail" in self._swarm and dice.chance(40):
            self._add_failure(dice.pick(("read", "read", "read", "lookup")))
        submit = self._send(prompt=self._prompts.returning())
        if dice.chance(20):
            self._send(prompt=self._prompts.sibling(submit))
        if self._paused:
            return
        if "abort" in self._swarm and dice.chance(45):
            self._catch_in_transfer(submit.id)
            self.add(ev.Abort(submit.id))
        elif dice.chance(25):
            self._catch_in_transfer(submit.id)
        elif dice.chance(50):
            self.add(ev.Finish(submit.id))

    def _stir(self) -> None:
        """Have a request give its slots up, or go on filling them, just as the next arrives."""
        if self._paused:
            return
        request = self._send().id
        self.add(self._dice.pick((ev.Finish, ev.Prefill, ev.Decode))(request))
        if "abort" in self._swarm and self._dice.chance(30):
            self.add(ev.Abort(request))

    def _catch_in_transfer(self, request: str) -> None:
        """A lookup begins as a request arrives, a read after it, and a load-back at admission."""
        moments: list[ev.Event] = [ev.Admit(request), ev.Wait(rounds=1)]
        moments += [ev.Transfer(request)] * 3 * bool(self._shape.prefetch_tokens)
        self.add(self._dice.pick(moments))
        if self._dice.chance(30):
            self.add(ev.Wait(rounds=self._dice.pick((1, 2, 4, 9, 16))))

    def _push_out(self) -> None:
        """Take the device's memory from what it has cached, or from some of it."""
        dice, shape = self._dice, self._shape
        if "evict" in self._swarm and dice.chance(60):
            self.add(ev.Wait(rounds=dice.pick((1, 3, 8))))
            self.add(ev.Evict(dice.pick(("kv", *shape.pools)), 4096))
            return
        left_tokens = shape.pool_tokens * dice.pick((4, 4, 2, 6)) // 4
        for _ in range(_MOST_FLOODS):
            prompt, length = self._prompts.flood()
            self._serve(ev.Submit(self._name("r"), prompt, dice.pick((1, 1, 2, 4))))
            if (left_tokens := left_tokens - length) <= 0:
                return

    def _leave_to_store(self) -> None:
        """Empty the device and the host, as a restart would. The store keeps what it has."""
        if self._paused or "flush" not in self._space.events:
            return
        if self._shape.writes_on_eviction:
            self._push_out()
        for request in list(self._live):
            self.add(ev.Finish(request))
        self.add(ev.Wait(ms=self._dice.pick(_SETTLE_MS)))
        self.add(ev.Flush())

    def _fail(self) -> None:
        call: ev.StoreCall = self._dice.pick(("write", "write", "read", "lookup"))
        self._add_failure(call)
        self._send(prompt=None if call == "write" else self._prompts.returning())

    def _add_failure(self, call: ev.StoreCall) -> None:
        how: ev.Failure = self._dice.pick(("miss", "partial", "partial", "error"))
        pool = None if call == "lookup" else self._dice.pick((None, *self._shape.pools[1:]))
        self.add(ev.Fail(call, how, pool))

    def _serve(self, submit: ev.Submit) -> None:
        self.add(submit)
        if not self._paused:
            self.add(ev.Finish(submit.id))

"""The router and the two front ends behind it. A client's answer is the decode server's.

The router passes nothing from one server to the other, so each learns of the other's trouble only
from SGLang's own messages and timeouts.
"""

import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from slotsim.backend.operations import Flag, Lanes
from slotsim.backend.sglang.excuses import Excuses
from slotsim.backend.sglang.features.disaggregation import RADIX
from slotsim.backend.sglang.features.disaggregation.wire import BOOTSTRAP_PORT, HOSTS, Wire
from slotsim.backend.sglang.frontend import ClientMessage, Frontend
from slotsim.backend.sglang.launch import Server
from slotsim.backend.sglang.sent import Sent
from slotsim.invariants.step import Excuse, Output
from slotsim.invariants.violation import Violation
from slotsim.scenarios import events
from slotsim.scenarios.events import Message, Side
from slotsim.scenarios.options import TIMEOUTS
from slotsim.scenarios.settings import WIRE_TIMEOUTS, Sim

_OF_TRANSFER = re.compile(r"(Decode|Prefill) (transfer|handshake|bootstrap) failed")
_TIMED_OUT = re.compile(r"timed out", re.IGNORECASE)
_PARTICULARS = re.compile(r" for request rank=.*?bootstrap_room=\d+|\(bootstrap_room=\d+\)")
_SLOW_MS = 1000
"""An operation that takes this long may rightly keep others waiting until their time is up."""


class Router:
    def __init__(self, lanes: Lanes, sim: Sim) -> None:
        self.has_wire_failed = False
        """One failed write makes prefill shun decode for a while, so it excuses any request."""
        self._lanes = lanes
        self._rooms: dict[str, int] = {}
        self._only_on: dict[str, Side] = {}
        self._aborted: set[str] = set()
        self._refusals: dict[str, Output] = {}
        """What prefill has answered with an error of its own."""
        self._has_timed_out = False
        self._rebootstraps: dict[str, tuple[str, Flag]] = {}
        """By prefill's name for each: the request that it is for, and its end."""
        self._failed: set[str] = set()
        self.may_time_out = any(getattr(sim, key) for key in (*WIRE_TIMEOUTS, *TIMEOUTS)) or any(
            max(each if isinstance(each, tuple) else (each,)) >= _SLOW_MS
            for each in sim.latency_ms.given().values()
        )
        """Left alone, two servers never keep each other waiting for minutes."""

    def see(self, message: Message) -> None:
        if isinstance(message, events.Submit):
            self._rooms[message.id] = len(self._rooms) + 1
            if message.side and message.lag_ms is None:
                self._only_on[message.id] = message.side
        elif isinstance(message, events.Abort):
            self._aborted.add(message.id)
        elif isinstance(message, events.AbortAll):
            self._aborted.update(self._rooms)
        is_routed = isinstance(message, events.Routed | events.AbortAll)
        is_one_sided = is_routed and getattr(message, "side", None) is not None
        self.may_time_out |= is_one_sided or isinstance(message, events.Fail | events.Pause)

    def room_of(self, name: str) -> int:
        return self._rooms[self.original(name)]

    def name_of(self, room: int) -> str:
        return list(self._rooms)[room - 1]

    def rebootstrap(self, body: Mapping[str, Any]) -> int:
        """Decode's own call of prefill's `/generate`. It blocks, and gives the HTTP status."""
        original = self.name_of(body["bootstrap_room"])
        earlier = [end for of, end in self._rebootstraps.values() if of == original]
        if not all(end.done for end in earlier):
            self.has_wire_failed = True
            return 400  # It has the id of the last one, which the tokenizer manager still knows.
        self.may_time_out = True  # An abort can reach prefill ahead of it.
        name, end = f"{original}({len(earlier) + 2})", Flag(self._lanes)
        self._rebootstraps[name] = original, end
        prompt = " ".join(map(str, body["input_ids"]))
        again = events.Submit(name, prompt, 1, priority=body.get("priority"))
        Wire.newest.ends["prefill"].deliver(replace(again, cache_salt=body.get("cache_salt")), 0)
        Wire.newest.reach("rebootstrap")
        end.wait()
        return 500 if name in self._failed else 200

    def pass_on(self, side: Side, output: Output) -> Output | None:
        """What the client gets of one server's output."""
        name = self.original(output.request)
        if output.end == "rejected":
            output = self._explained(side, name, output)
        if side == self._only_on.get(name, "decode"):
            return output
        if output.end is not None:
            Wire.newest.stir()
        if output.end is not None and output.request in self._rebootstraps:
            self._rebootstraps[output.request][1].set()
            if output.end == "rejected":
                self._failed.add(output.request)
        return None

    def _explained(self, side: Side, name: str, error: Output) -> Output:
        if not _OF_TRANSFER.search(error.reason):
            self.may_time_out = True
            if side == "prefill":
                self._refusals[name] = replace(error, request=name)
            return error
        if _TIMED_OUT.search(error.reason):
            self._has_timed_out = True
            Wire.newest.reach(f"timeout-{'bootstrap' if side == 'prefill' else 'transfer'}")
            if not self.may_time_out:
                message = f"request {name} never finishes: it waits until its time is up"
                stall = Violation("stall", None, (), message, error.reason, (name,))
                Wire.newest.ends[side].stepper.reader.reported.append(stall)
                return replace(error, end=None)
        if name in self._aborted:
            return Output(error.request, end="abort")
        if side == "decode" and name in self._refusals:
            return self._refusals[name]
        has_cause = self.has_wire_failed or self._has_timed_out
        # Prefill aborts a request that has run for too long, and decode hears only of the abort.
        timeouts = [each for each in error.excuses or () if each.cause == "timeout"]
        excuses = (Excuse("transfer", int(has_cause)), *timeouts)
        return replace(error, reason=_PARTICULARS.sub("", error.reason), excuses=excuses)

    def original(self, name: str) -> str:
        return self._rebootstraps[name][0] if name in self._rebootstraps else name


class SideFrontend(Frontend):
    def __init__(self, router: Router, side: Side, server: Server, excuses: Excuses) -> None:
        super().__init__(server, excuses)
        self._router, self._side = router, side

    def send(self, message: ClientMessage) -> str | None:
        """Most requests leave prefill early, so only an abort meant for it alone can miss there."""
        why_not = super().send(message)
        is_for_it = self._side == (getattr(message, "side", None) or "decode")
        return why_not if is_for_it else None

    def take_outputs(self) -> tuple[Output, ...]:
        passed = (self._router.pass_on(self._side, each) for each in super().take_outputs())
        return tuple(map(self._less_own_hit, filter(None, passed)))

    def _less_own_hit(self, output: Output) -> Output:
        """Decode counts its own hit too, which may go past the start of prefill's logprobs."""
        if not (output.cached_tokens and self._server.config.get(RADIX)):
            return output
        submit = next(
            each.submit for each in self.sent.values() if each.submit.id == output.request
        )
        if submit.logprob_start is None:
            return output
        return replace(output, cached_tokens=min(output.cached_tokens, submit.logprob_start))

    def _tokenized(self, request: Sent, rid: str) -> Any:
        message = super()._tokenized(request, rid)
        message.bootstrap_host, message.bootstrap_port = HOSTS["prefill"], BOOTSTRAP_PORT
        message.bootstrap_room = self._router.room_of(request.submit.id)
        return message
